"""Reports and graphs through the command, from runs of real EasyBuild and rpmbuild."""

import gzip
from pathlib import Path
from xml.etree import ElementTree

from tests.support.buildroot import base_repo  # noqa: F401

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


def test_a_failed_rpm_run(lab, base_repo):  # noqa: F811
    lab.configure(f'[targets.lab.rpm]\nrepo = "repo"\nrepos = ["{base_repo.as_uri()}"]\nhost_repos = false\n')
    (lab.recipes / "tool.spec").write_text(
        "Name: tool\nVersion: 1\nRelease: 1\nSummary: A tool\nLicense: MIT\n%description\nA tool.\n"
        "%build\nexport UPLOAD_TOKEN=c0ffee-Spec-77\nno-such-program $UPLOAD_TOKEN\n%files\n"
    )
    lab.run("submit", lab.recipes / "tool.spec", status=1)
    report = lab.run("report", "--format", "markdown").stdout
    assert "+ no-such-program [redacted]" in report and "in step `%build`" in report
    assert "c0ffee" not in report and "easybuild" not in report.lower()
