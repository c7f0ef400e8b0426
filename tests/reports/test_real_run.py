"""Reports and graphs through the command, from a run of real EasyBuild."""

import gzip
from pathlib import Path
from xml.etree import ElementTree

SECRETS = {"SITE_TOKEN": "c0ffee-Site-77", "UPLOAD_PASSWORD": "correct horse"}


def test_a_failed_run_is_reported_without_its_secrets(lab):
    error = "$SITE_TOKEN/io.c:1:10: fatal error: zlib.h: No such file or directory"
    command = f'echo "{error}"; echo "as $SITE_TOKEN with $UPLOAD_PASSWORD"; exit 1'
    exports = "".join(f"export {name}='{value}'\n" for name, value in SECRETS.items())
    lab.configure(
        f'[hosts.here]\nsetup = """{exports}"""\n[targets.tree]\nhosts = ["here"]\n[targets.tree.easybuild]\n'
        '[events]\ncommand = "cat >> events.json"\n'
    )
    lab.recipe("left", run=[command])
    lab.recipe("right", run=[command])
    top = lab.recipe("top", needs=["left", "right"])

    lab.run("plan", top, "--graph", "plan.svg")
    assert "top/1 (missing, requested)" in (lab.root / "plan.svg").read_text()

    builds = lab.builds("submit", top, status=1)
    logs = Path(builds["left/1"]["attempts"][-1]["directory"]).rglob("*.gz")
    assert any(b"as c0ffee-Site-77" in gzip.decompress(log.read_bytes()) for log in logs)

    # Only the host has these variables, and no log says that their values are secrets.
    reports = {name: lab.run("report", "--format", name).stdout for name in ("html", "markdown", "junit")}
    assert all("as [redacted] with [redacted]" in report for report in reports.values())
    for report in (*reports.values(), (lab.root / "events.json").read_text()):
        assert "[redacted]/io.c:1:10: fatal error: zlib.h" in report
        assert not any(secret in report for secret in SECRETS.values())
    assert reports["markdown"].count("\n### ") == 1
    suites = ElementTree.fromstring(reports["junit"])
    assert [suites.get(name) for name in ("tests", "failures", "skipped")] == ["3", "2", "1"]
