"""Logs of real EasyBuild runs on stand-in recipes."""

import http.server
import os
import subprocess
import sys
import threading

import pytest

from orchestrator.diagnosis import diagnose_files, load_rules

RULES = load_rules()

RECIPE = """
# Once failed with: a.c:1:1: error: old trouble, No space left on device
name, version, homepage, description = 'a', '1', 'none', 'stand-in'
toolchain = SYSTEM
easyblock = 'Binary'
sanity_check_paths = {'files': ['a.c'], 'dirs': []}
sources = ['a.c']
"""

# name: (more of the recipe, category, step, captures)
CASES = {
    "success": ("", "none", "", ()),
    "compile": (
        "install_cmd = 'gcc -c a.c'",
        "compile",
        "install",
        ("a.c: 'x' undeclared (first use in this function)",),
    ),
    "modules": (
        "dependencies = [('left', '1'), ('right', '2')]",
        "missing-dependency",
        "prepare",
        ("left/1", "right/2"),
    ),
    "checksum": ("checksums = ['0' * 64]", "checksum", "fetch", ("a.c",)),
    "sanity paths": (
        "sanity_check_paths = {'files': ['bin/a', 'a.c'], 'dirs': ['lib']}",
        "sanity-check",
        "sanitycheck",
        ("bin/a", "lib"),
    ),
    "test": (
        "runtest = 'echo FAIL: rounding; exit 1'",
        "test",
        "test",
        ("rounding",),
    ),
    "silent command": ("postinstallcmds = ['exit 7']", "unknown", "postproc", ()),
    "killed command": ("install_cmd = 'kill -9 $$'", "out-of-memory", "install", ()),
    "manual download": (
        "sources = ['paid.tar']\ndownload_instructions = 'Ask the vendor'",
        "download",
        "fetch",
        ("paid.tar",),
    ),
}


def eb(folder, recipe, *options):
    """The full log and the console's."""
    (folder / "a.c").write_text("int main(void) { return x; }\n")
    (folder / "a-1.eb").write_text(RECIPE + recipe + "\n")
    command = [
        *("eb", "a-1.eb", f"--prefix={folder}", f"--tmpdir={folder}"),
        *(f"--tmp-logdir={folder}/logs", "--allow-use-as-root-and-accept-consequences"),
        *("--extra-source-urls=file:///nonexistent", f"--robot-paths={folder}", *options),
    ]
    environment = {
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        "EB_PYTHON": sys.executable,
        "HOME": str(folder),
        "LC_ALL": "C",
        "LMOD_CMD": os.environ.get("LMOD_CMD", "/usr/share/lmod/lmod/libexec/lmod"),
    }
    with (folder / "console").open("wb") as console:
        subprocess.run(command, cwd=folder, env=environment, stdout=console, stderr=console)
    patterns = ("software/a/1/easybuild/*.log", "logs/easybuild-a-*.log", "logs/*.log")
    return [next(path for pattern in patterns for path in folder.glob(pattern)), folder / "console"]


@pytest.mark.parametrize("case", CASES)
def test_names_the_cause(tmp_path, case):
    recipe, *expected = CASES[case]
    logs = eb(tmp_path, recipe)
    for paths in (logs, logs[:1], logs[::-1]):
        found = diagnose_files(paths, RULES)
        assert [found.category, found.step, found.failure_captures] == expected, found
        assert found.transient == (case == "killed command")
    assert diagnose_files(logs[1:], RULES).category == expected[0]


def test_a_syntax_error_is_the_recipes(tmp_path):
    assert diagnose_files(eb(tmp_path, "oops = ("), RULES).category == "recipe"


def test_a_held_lock_is_transient(tmp_path):
    name = f"{tmp_path}/software/a/1.lock".replace("/", "_").replace("-", "_")
    for spelling in {name, f"{tmp_path}/software/a/1.lock".replace("/", "_")}:
        (tmp_path / "software/.locks" / spelling).mkdir(parents=True)
    found = diagnose_files(eb(tmp_path, ""), RULES)
    assert (found.category, found.transient) == ("lock", True)
    assert os.path.isdir(found.failure_captures[0])


class AnswersWithStatusInPath(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(int(self.path.split("/")[1]))


@pytest.mark.parametrize(("own", "mirror", "transient"), [(404, 503, False), (503, 404, True)])
def test_the_recipes_own_address_decides_whether_a_download_is_transient(tmp_path, own, mirror, transient):
    with http.server.HTTPServer(("127.0.0.1", 0), AnswersWithStatusInPath) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            recipe = f"sources = ['b.tar']\nsource_urls = ['{url}/{own}']"
            logs = eb(tmp_path, recipe, f"--extra-source-urls={url}/{mirror}")
        finally:
            server.shutdown()
    found = diagnose_files(logs, RULES)
    assert (found.category, found.transient, found.failure_captures) == ("download", transient, ("b.tar",))
    assert f"/{own}/b.tar" in found.failure_lines[1]
