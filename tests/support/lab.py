"""A private site in a temporary folder, driven through the real command."""

import contextlib
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent
LMOD = ("/usr/share/lmod/lmod/libexec/lmod", "/usr/share/lmod/libexec/lmod")
FOREIGN = (
    "EASYBUILD_",
    "ORCHESTRATOR_",
    "MODULE",
    "LMOD_",
    "BASH_FUNC_",
    "SSH_",
    "SLURM_",
    "SBATCH_",
    "XDG_",
)


def program(name):
    """A missing server fails the test; nothing is skipped."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    assert found, f"{name} is not installed: run scripts/test, which installs it"
    return found


def lmod():
    found = next((path for path in (os.environ.get("LMOD_CMD", ""), *LMOD) if os.path.exists(path)), None)
    assert found, "Lmod is not installed: run scripts/test, which installs it"
    return found


def wait_for(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return result


def read_log(path):
    """A log's text, whether it has been gzipped yet or not."""
    packed = Path(f"{path}.gz")
    return (gzip.decompress(packed.read_bytes()) if packed.exists() else Path(path).read_bytes()).decode()


class Lab:
    def __init__(self, root):
        self.root = Path(root)
        self.recipes = self.root / "recipes"
        self.prefix = self.root / "tree"
        self.state = self.root / "state"
        for folder in (self.recipes, self.root / "home", self.root / "tmp"):
            folder.mkdir(parents=True, exist_ok=True)
        self.site = {
            "LMOD_CMD": lmod(),
            "HOME": str(self.root / "home"),
            "TMPDIR": str(self.root / "tmp"),
            "EASYBUILD_PREFIX": str(self.prefix),
            "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": "1",
            "EASYBUILD_EXTRA_SOURCE_URLS": "file:///nonexistent",  # eb would try its public mirror
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        self.env = inherited | self.site
        self.env |= {"PATH": f"{BIN}:{os.environ['PATH']}", "ORCHESTRATOR_STATE_DIR": str(self.state)}
        self._started = []

    @property
    def setup(self):
        """A host's `setup` lines that give it this site's EasyBuild."""
        exports = "".join(f"export {name}='{value}'\n" for name, value in self.site.items())
        return f"{exports}export PATH='{BIN}':$PATH"

    def recipe(self, name, needs=(), run=(), extra="", version="1"):
        """A stand-in that needs no source. `run` holds shell commands for its installation."""
        path = self.recipes / f"{name}-{version}.eb"
        path.write_text(
            f"easyblock = 'Bundle'\nname = {name!r}\nversion = {version!r}\n"
            "homepage = 'https://example.org'\ndescription = 'stand-in'\ntoolchain = SYSTEM\n"
            f"dependencies = {[(need, '1') for need in needs]!r}\n"
            f"postinstallcmds = {[*run, 'touch %(installdir)s/ok']!r}\n"
            f"sanity_check_paths = {{'files': ['ok'], 'dirs': []}}\n{extra}\n"
        )
        return path

    def configure(self, text):
        (self.root / "orchestrator.toml").write_text(text)

    def start(self, *words, env=None, **options):
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "stdin": subprocess.DEVNULL,
        } | options
        command = [BIN / "orchestrator", *map(str, words)]
        process = subprocess.Popen(command, cwd=self.root, env=self.env | (env or {}), text=True, **options)
        self._started.append(process)
        return process

    def run(self, *words, status=0, env=None):
        """`status=None` accepts any exit status."""
        process = self.start(*words, env=env)
        out, err = process.communicate()
        assert "Traceback" not in err, err
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def json(self, command, *words, status=0, env=None):
        return json.loads(self.run(command, "--json", *words, status=status, env=env).stdout)

    def builds(self, command, *words, status=0, env=None):
        """The builds of a command's JSON, by name."""
        return {
            build["name"]: build for build in self.json(command, *words, status=status, env=env)["builds"]
        }

    def close(self):
        """Ends our controllers, and the supervisors of attempts that a failed test left running."""
        for process in self._started:
            process.kill()
            for stream in filter(None, (process.stdout, process.stderr)):
                stream.close()
            process.wait()
        for claim in self.root.rglob("claim"):
            with contextlib.suppress(OSError, KeyError, ValueError):
                pid = json.loads(claim.read_text())["pid"]
                if str(self.root) in Path(f"/proc/{pid}/cmdline").read_text():
                    os.kill(pid, signal.SIGTERM)
