"""What the EasyBuild tests share."""

import hashlib
import http.server
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.support.lab import read_log

UPSTREAM = Path(sys.prefix, "easybuild", "easyconfigs")
TOOLS = Path(__file__).parents[2] / ".cache/tools"
BUNDLE = "PyTorch-bundle-1.13.1-foss-2022a-CUDA-11.7.0.eb"
EASYBLOCKS = """
import os
from easybuild.easyblocks.generic.bundle import Bundle
from easybuild.tools import LooseVersion
from easybuild.tools.build_log import EasyBuildError
from easybuild.tools.config import build_option
from easybuild.tools.modules import get_software_root

class EB_licensed(Bundle):
    def agree(self, vendor='Nobody'):
        self.check_accepted_eula(name=vendor, more_info='https://example.org/eula')

    def install_step(self):
        if LooseVersion(self.version) < '2':
            return
        if self.version == '3':
            if os.path.exists('vendor-blob'):
                self.agree('Blob')
        else:
            self.agree(vendor='Acme')

    def configure_step(self):
        wanted = build_option('cuda_compute_capabilities') or self.cfg['cuda_compute_capabilities']
        if get_software_root('CUDA') and not wanted:
            raise EasyBuildError('CUDA compute capabilities must be specified')
"""
OWN = "--include-easyblocks=licensed.py"


def licensed(lab, version, extra=""):
    (lab.root / "licensed.py").write_text(EASYBLOCKS)
    return lab.recipe("licensed", version=version, extra=f"easyblock = 'EB_licensed'\n{extra}")


def install(lab, module, loads=(), text=""):
    """A module and an installation like those that eb makes, without the second that eb takes."""
    root = lab.prefix / "software" / "/".join(module.split("/")[-2:])
    (root / "easybuild").mkdir(parents=True, exist_ok=True)
    path = lab.prefix / "modules/all" / f"{module}.lua"
    path.parent.mkdir(parents=True, exist_ok=True)
    variable = "".join(filter(str.isalnum, module.split("/")[-2])).upper()
    needs = "".join(f'depends_on("{name}")\n' for name in loads)
    path.write_text(f'local root = "{root}"\n{needs}setenv("EBROOT{variable}", root)\n{text}')
    return path


def loads(lab, module):
    environment = lab.env | {"MODULEPATH": str(lab.prefix / "modules/all")}
    command = [lab.env["LMOD_CMD"], "sh", "load", module]
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


def with_source(lab, name, content=b"payload", urls=(), extra="", needs=()):
    """A recipe that installs one file, NAME.txt, and knows its checksum."""
    path = lab.recipes / f"{name}-1.eb"
    path.write_text(
        f"easyblock = 'Binary'\nname = {name!r}\nversion = '1'\nhomepage = description = 'stand-in'\n"
        f"toolchain = SYSTEM\nsources = ['{name}.txt']\nsource_urls = {list(urls)!r}\n"
        f"checksums = [{hashlib.sha256(content).hexdigest()!r}]\n"
        f"dependencies = {[(need, '1') for need in needs]!r}\n"
        f"sanity_check_paths = {{'files': ['{name}.txt'], 'dirs': []}}\n{extra}\n"
    )
    return path


def cache_source(lab, name, content):
    path = lab.prefix / "sources" / name[0] / name / f"{name}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def problems(lab, *words, status=None, env=None):
    return lab.json("submit", "--dry-run", *words, status=status, env=env)["problems"]


def kinds(found):
    return {(problem["build"], problem["category"], problem["blocking"]) for problem in found}


def log_of(build, name="console.log", attempt=-1):
    return read_log(Path(build["attempts"][attempt]["directory"], name))


def contents(folder):
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


class Downloads(http.server.ThreadingHTTPServer):
    """Each path has a script: one answer for each request, of which the last repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {}
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Answer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = os.path.basename(self.path)
        self.server.requests.append(name)
        script = self.server.scripts.get(name, [404])
        answer = script.pop(0) if len(script) > 1 else script[0]
        if isinstance(answer, int):
            self.send_error(answer)
            return
        manner, content = answer if isinstance(answer, tuple) else ("whole", answer)
        if callable(manner):
            manner()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:2])
        if manner == "slow":
            time.sleep(0.5)
        if manner != "drop":
            self.wfile.write(content[2:])

    def log_message(self, *_):
        pass
