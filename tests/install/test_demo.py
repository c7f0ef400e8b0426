import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.lab import wait_for

CHECKOUT = Path(__file__).parents[2]


def test_the_bundle_needs_the_three_packages(lab):
    builds = lab.builds("plan", CHECKOUT / "recipes/easybuild/PyTorch-bundle-2.13.0.eb")

    needs = builds.pop("PyTorch-bundle/2.13.0")["needs"]
    assert sorted(needs) == sorted(builds) == ["PyTorch/2.13.0", "SentencePiece/0.2.1", "tensorboard/2.22.0"]


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_the_demo_resumes_after_a_kill_and_keeps_out_of_the_sites_tree(lab):
    demo, production = lab.root / "demo", lab.root / "production"
    site = lab.root / "home/.config/easybuild/config.cfg"
    site.parent.mkdir(parents=True)
    site.write_text(f"[config]\ninstallpath-modules = {production}\n")
    env = lab.env | {"DEMO_DIR": str(demo), "EASYBUILD_INSTALLPATH": str(production)}
    state = {"ORCHESTRATOR_STATE_DIR": str(demo / "state")}

    with subprocess.Popen([CHECKOUT / "scripts/demo"], env=env, start_new_session=True) as first:
        try:
            wait_for(lambda: any(demo.glob("software/*/*/lib*")), "a build to be under way", seconds=600)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(first.pid, signal.SIGKILL)
    assert lab.json("status", status=3, env=state)["state"] == "unfinished"
    said = subprocess.check_output([CHECKOUT / "scripts/demo"], env=env, text=True)

    assert "sentencepiece 0.2.1: " in said and "tensorboard 2.22.0: " in said
    assert [len(build["attempts"]) for build in lab.json("status", env=state)["builds"]] == [1, 1]
    assert not production.exists()
