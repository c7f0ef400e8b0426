"""Logs of real rpmbuild runs."""

import io
import os
import re
import subprocess

import pytest

from orchestrator.diagnosis import diagnose, load_rules

RULES = load_rules()

AS_ROOT = ["unshare", "--map-root-user"] if os.geteuid() else []
HEADER = (
    "Name: a\nVersion: 1\nRelease: 1\nSummary: a\nLicense: MIT\nBuildArch: noarch\n{tags}\n%description\na\n"
)
BROKEN_SOURCE = "echo 'int f(void) { return INT_MAX; }' > a.c\nprintf 'all: a.o\\n' > Makefile\n"

# name: (tags, sections, category, step, captures)
CASES = {
    "requirements": (
        "BuildRequires: absent-devel >= 2\nBuildRequires: pkgconfig(gone)",
        "",
        "missing-dependency",
        "",
        ("absent-devel >= 2", "pkgconfig(gone)"),
    ),
    "unknown tag": ("Colour: red", "", "recipe", "", ("Unknown tag: Colour: red",)),
    "compile": (
        "",
        f"%build\n{BROKEN_SOURCE}make\n",
        "compile",
        "%build",
        ("a.c: 'INT_MAX' undeclared (first use in this function)",),
    ),
    "tolerated error before the real one": (
        "",
        f"%build\n{BROKEN_SOURCE}make || :\n%install\nabsent-tool || :\ncp absent %{{buildroot}}\n",
        "packaging",
        "%install",
        ("cannot stat 'absent'",),
    ),
    "silent check": ("", "%check\ngrep -q x /dev/null\n", "test", "%check", ()),
    "missing file": (
        "",
        "%files\n/usr/bin/a\n/usr/bin/b\n",
        "packaging",
        "%files",
        ("/usr/bin/a", "/usr/bin/b"),
    ),
    "unpackaged files": (
        "",
        "%install\nmkdir -p %{buildroot}/opt\ntouch %{buildroot}/opt/{x,y}\n%files\n",
        "packaging",
        "%files",
        ("/opt/x", "/opt/y"),
    ),
    "success": ("", "%build\necho 'error: only a probe'\n%files\n", "none", "", ()),
}


def rpmbuild(folder, tags, sections):
    (folder / "a.spec").write_text(HEADER.format(tags=tags) + sections)
    return subprocess.run(
        ["rpmbuild", "-bb", "--define", f"_topdir {folder}", "--define", "_buildshell /bin/bash", "a.spec"],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ).stdout


@pytest.mark.parametrize("prefix", [b"", b"[   12s] "], ids=["rpmbuild", "build service"])
@pytest.mark.parametrize("case", CASES)
def test_names_the_cause(tmp_path, case, prefix):
    tags, sections, *expected = CASES[case]
    log = b"".join(prefix + line for line in rpmbuild(tmp_path, tags, sections).splitlines(keepends=True))
    found = diagnose(io.BytesIO(log), RULES)
    assert [found.category, found.step, found.failure_captures] == expected, log.decode()
    assert not re.search("(?i)easy|robot|module", found.advice)


def test_requirements_that_dnf_cannot_find(tmp_path):
    subprocess.run(["createrepo_c", "--quiet", tmp_path], check=True)
    options = [f"--installroot={tmp_path}/root", "--releasever=1", "--nogpgcheck", "--repo=empty"]
    result = subprocess.run(
        [
            *AS_ROOT,
            "dnf",
            "-y",
            *options,
            f"--repofrompath=empty,file://{tmp_path}",
            "install",
            "a >= 2",
            "cmake(b)",
        ],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    found = diagnose(io.BytesIO(result.stdout), RULES)
    assert (found.category, found.failure_captures) == ("missing-dependency", ("a >= 2", "cmake(b)"))


def test_a_command_that_fails_silently_is_quoted(tmp_path):
    found = diagnose(io.BytesIO(rpmbuild(tmp_path, "", "%check\ngrep -q x /dev/null\n")), RULES)
    assert found.failure_lines[0] == "+ grep -q x /dev/null"
    assert found.failure_context[-1] == "grep -q x /dev/null"
