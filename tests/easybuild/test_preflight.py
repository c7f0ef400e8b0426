import json
import os
import shutil

import pytest

from orchestrator.agent.eb import cuda
from tests.easybuild.support import (
    BUNDLE,
    OWN,
    cache_source,
    contents,
    install,
    kinds,
    licensed,
    problems,
    with_source,
)


def of_category(found, category):
    return {problem["build"]: problem for problem in found if problem["category"] == category}


def test_one_dry_run_finds_one_of_each(lab, web):
    with_source(lab, "manual", extra="download_instructions = 'Ask the vendor.'")
    with_source(lab, "lost")
    with_source(lab, "fetchable", urls=[web.url])
    with_source(lab, "corrupt")
    with_source(lab, "mendable", urls=[web.url])
    with_source(lab, "patched", extra="patches = ['absent.patch']")
    for name, content in {"corrupt": b"junk", "mendable": b"junk", "patched": b"payload"}.items():
        cache_source(lab, name, content)
    extensions = "exts_defaultclass = 'PythonPackage'\nexts_list = [('ext', '2', {'patches': ['e.patch']})]"
    lab.recipe("extended", extra=extensions)
    lab.recipe("needy", extra="osdependencies = [('no-such-package', 'nor-this'), ('absent', 'bash')]")
    lab.recipe("crayish", extra="dependencies = [('cray/1', EXTERNAL_MODULE)]")
    lab.recipe("lib"), lab.recipe("lib", version="2"), lab.recipe("old", ["lib"])
    lab.recipe("torn", extra="dependencies = [('old', '1'), ('lib', '2')]")
    lab.recipe("above", ["torn"])
    install(lab, "dep/1"), install(lab, "dep/2"), install(lab, "recipeless/1", ["dep/2"])
    lab.recipe("split", ["dep", "recipeless"])
    for name in ("hollow", "garbled", "orphan", "sound"):
        lab.recipe(f"on{name}", [name])
    install(lab, "hollow/1")
    shutil.rmtree(lab.prefix / "software/hollow")
    install(lab, "garbled/1", text="this is not Lua(\n")
    install(lab, "orphan/1", loads=["removed/1"])
    install(lab, "sound/1", text="if mode() == 'load' then setenv('SITE', 'footer') end\n")
    lab.recipe("templated", run=["echo %(cuda_sm_comma_sep)s"])
    lab.recipe("locked")
    lock = lab.prefix / "software/.locks" / f"{lab.prefix}/software/locked/1.lock".replace("/", "_")
    lock.mkdir(parents=True)
    licensed(lab, "2")
    before = contents(lab.prefix)

    plan = lab.json("submit", "--dry-run", lab.recipes, "--", OWN, status=1)
    assert kinds(plan["problems"]) == {
        ("licensed/2", "license", True),
        ("manual/1", "download", True),
        ("lost/1", "download", True),
        ("corrupt/1", "checksum", True),
        ("mendable/1", "checksum", False),
        ("patched/1", "patch", True),
        ("extended/1", "download", True),
        ("extended/1", "patch", True),
        ("needy/1", "missing-dependency", True),
        ("crayish/1", "missing-dependency", True),
        ("torn/1", "recipe", True),
        ("split/1", "recipe", True),
        ("onhollow/1", "missing-dependency", True),
        ("ongarbled/1", "missing-dependency", True),
        ("onorphan/1", "missing-dependency", True),
        ("templated/1", "gpu", True),
        ("locked/1", "lock", True),
    }
    said = {problem["build"]: f"{problem['message']} {problem['fix']}" for problem in plan["problems"]}
    assert "Ask the vendor." in said["manual/1"] and "--accept-eula-for=Acme" in said["licensed/2"]
    assert "lib/1 for old/1, lib/2 for torn/1" in said["torn/1"]
    assert "--rebuild hollow/1" in said["onhollow/1"] and str(lock) in said["locked/1"]
    assert "fetchable.txt" in json.dumps(plan)
    assert contents(lab.prefix) == before and not web.requests


def test_a_dry_run_reports_first_and_repeats_the_blockers_last(lab):
    recipe = lab.recipe("x", extra="osdependencies = ['no-such-package']")
    said = lab.run("submit", "--dry-run", recipe, status=1).stdout
    assert said.index("Fix: ") < said.index("$ eb ") < said.index("Blockers: x/1 (missing-dependency).")


def test_the_upstream_bundle_names_each_licence_and_the_capabilities(lab):
    found = problems(lab, BUNDLE, "--", "--ignore-osdeps", status=1)
    assert {kind for kind in kinds(found) if kind[1] != "disk-full"} == {
        ("CUDA/11.7.0", "license", True),
        ("cuDNN/8.4.1.50-CUDA-11.7.0", "license", True),
        ("PyTorch-bundle/1.13.1-foss-2022a-CUDA-11.7.0", "gpu", True),
    }
    assert not lab.prefix.exists()

    found = problems(
        lab, BUNDLE, "--", "--accept-eula-for=CUDA", "--cuda-compute-capabilities=8.0,9.0", status=1
    )
    (licence,) = of_category(found, "license").values()
    assert "--accept-eula-for=CUDA,cuDNN" in licence["fix"]
    beyond = of_category(found, "gpu")["PyTorch/1.13.1-foss-2022a-CUDA-11.7.0"]
    assert beyond["blocking"] and "CUDA 11.7.0 cannot target compute capability 9.0" in beyond["message"]


def test_only_what_an_easyblock_surely_does_blocks(lab):
    install(lab, "CUDA/12.1")
    recipes = [licensed(lab, version) for version in "123"]
    recipes.append(licensed(lab, "4", "accept_eula = True\ndependencies = [('CUDA', '12.1')]"))
    recipes.append(licensed(lab, "5", "skipsteps = ['install']"))
    assert kinds(problems(lab, *recipes, "--", OWN, status=1)) == {
        ("licensed/2", "license", True),
        ("licensed/3", "license", False),
        ("licensed/4", "gpu", True),
    }


def test_capabilities_unlike_the_hosts_gpus_are_a_warning(lab):
    tool = lab.root / "bin/nvidia-smi"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho '0, GPU-1, NVIDIA H100, 550.54, 9.0'\n")
    tool.chmod(0o755)
    lab.env["PATH"] += f":{tool.parent}"
    install(lab, "CUDA/12.1")
    recipe = lab.recipe("app", extra="dependencies = [('CUDA', '12.1')]")
    (found,) = problems(lab, recipe, "--", "--cuda-compute-capabilities=8.0", status=0)
    assert not found["blocking"] and "H100" in found["message"] and "9.0" in found["fix"]


def test_what_stops_eb_itself(lab):
    (lab.root / "a-file").touch()
    lab.env |= {"PATH": "/usr/bin:/bin", "EBROOTAPP": "/opt/app"}
    del lab.env["LMOD_CMD"], lab.env["EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES"]
    found = problems(lab, lab.recipe("app"), "--", "--installpath=a-file/tree", status=1)
    said = [problem["message"] for problem in found if problem["blocking"]]
    expected = ["no working modules tool", "a-file cannot be written", "EBROOTAPP"] + ["as root"] * (
        os.getuid() == 0
    )
    assert len(said) == len(expected) and all(part in " ".join(said) for part in expected)


def test_an_unchanged_source_is_hashed_once(lab):
    counting = (
        "from easybuild.tools import filetools\nreal = filetools.CHECKSUM_FUNCTIONS['sha256']\n"
        f"def count(path):\n    print(path, file=open('{lab.root}/hashed', 'a'))\n    return real(path)\n"
        "filetools.CHECKSUM_FUNCTIONS['sha256'] = count\n"
    )
    (lab.root / "hooks.py").write_text(counting)
    source, words = cache_source(lab, "app", b"payload"), (with_source(lab, "app"), "--", "--hooks=hooks.py")
    assert problems(lab, *words) == problems(lab, *words) == []
    assert (lab.root / "hashed").read_text() == f"{source}\n"

    before = source.stat()
    source.write_bytes(b"PAYLOAD")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert kinds(problems(lab, *words)) == {("app/1", "checksum", True)}


@pytest.mark.parametrize(
    ("toolkit", "capability", "said"),
    [
        ("11.7.0", "8.6+PTX", None),
        ("11.7.0", "8.9", "needs CUDA 11.8"),
        ("11.8.0", "9.0a", "needs CUDA 12.0"),
        ("12.1.1", "3.7", "CUDA 12.0 dropped"),
        ("12.8.0", "10.0a", None),
        ("13.0.0", "7.0", "CUDA 13.0 dropped"),
        ("13.0.0", "42.0", None),
    ],
)
def test_what_a_cuda_can_target(toolkit, capability, said):
    found = cuda.beyond("app/1", toolkit, [capability], certain=True)
    assert said in found["message"] if said else found is None


@pytest.mark.parametrize(("free", "blocking"), [(1 << 20, True), (200 << 20, False)])
def test_only_a_disk_that_is_as_good_as_full_blocks(lab, free, blocking):
    """Hooks run in the resolver, so one can stand in for a small disk."""
    small = (
        f"import shutil as s\nreal = s.disk_usage('/')\ns.disk_usage = lambda _: real._replace(free={free})"
    )
    (lab.root / "hooks.py").write_text(small)
    found = problems(lab, lab.recipe("app"), "--", "--hooks=hooks.py", status=int(blocking))
    assert kinds(found) == {(None, "disk-full", blocking)}


ASKING = {
    "plain": """
from easybuild.framework.extensioneasyblock import ExtensionEasyBlock
class Plain(ExtensionEasyBlock):
    pass
""",
    "proprietary": """
from easybuild.framework.extensioneasyblock import ExtensionEasyBlock
class Proprietary(ExtensionEasyBlock):
    def install_extension(self):
        if self.version != '0':
            self.check_accepted_eula()
""",
    "vendor": """
from easybuild.easyblocks.generic.proprietary import Proprietary
class EB_vendor(Proprietary):
    pass
""",
    "eager": """
from easybuild.easyblocks.generic.bundle import Bundle
class EB_eager(Bundle):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.check_accepted_eula(name='Eager')
""",
}


def test_a_licence_that_an_extension_or_a_constructor_asks_for(lab):
    for name, text in ASKING.items():
        (lab.root / f"{name}.py").write_text(text)
    common = "exts_defaultclass = 'Plain'\nexts_default_options = {'nosource': True}\n"
    for name, extra in {
        "byname": "exts_list = [('free', '1'), ('vendor', '1')]",
        "chosen": "exts_list = [('other', '1', {'easyblock': 'EB_vendor'})]",
        "bydefault": "exts_defaultclass = 'Proprietary'\nexts_list = [('third', '1')]",
        "exempt": "exts_list = [('vendor', '0')]",
        "agreed": "exts_list = [('vendor', '1', {'accept_eula': True})]",
        "skipped": "exts_list = [('vendor', '1')]\nskipsteps = ['extensions']",
        "eager": "easyblock = 'EB_eager'",
    }.items():
        lab.recipe(name, extra=common + extra)
    words = (lab.recipes, "--", "--include-easyblocks=*.py")
    found = problems(lab, *words, status=1)
    assert kinds(found) == {
        (f"{name}/1", "license", True) for name in ("byname", "chosen", "bydefault", "eager")
    }
    assert "--accept-eula-for=other" in of_category(found, "license")["chosen/1"]["fix"]
    assert problems(lab, *words, "--accept-eula-for=vendor,other,third,Eager", status=0) == []


def test_module_only_needs_no_licence_that_the_installation_would(lab):
    assert problems(lab, licensed(lab, "2"), "--", OWN, "--module-only", status=0) == []


@pytest.mark.parametrize("method", ["__init__", "fetch_step", "fetch_sources"])
def test_a_dry_run_downloads_nothing_for_an_easyblock_that_would(lab, web, method):
    web.scripts["blob"] = [b"payload"]
    (lab.root / "greedy.py").write_text(
        "from easybuild.easyblocks.generic.binary import Binary\n"
        "from easybuild.tools.filetools import download_file\n"
        f"class EB_greedy(Binary):\n    def {method}(self, *args, **kwargs):\n"
        f"        super().{method}(*args, **kwargs)\n"
        f"        download_file('blob', '{web.url}/blob', '{lab.root}/blob')\n"
    )
    recipe = with_source(lab, "app", urls=[web.url], extra="easyblock = 'EB_greedy'")
    found = problems(lab, recipe, "--", "--include-easyblocks=greedy.py", status=0)
    assert not web.requests and not (lab.root / "blob").exists()
    assert ["downloads files" in each["message"] for each in found] == [True] * (method != "fetch_step")


def test_a_space_in_the_tree_is_a_warning_that_names_the_host(lab):
    lab.configure("[hosts.workstation]\n")
    (found,) = problems(lab, lab.recipe("app"), "--", "--prefix=my tree", status=0)
    assert not found["blocking"] and "has a space" in found["message"]
    assert f"on workstation ({os.uname().nodename})" in found["message"]


def test_a_licence_that_is_asked_for_once_for_each_source(lab):
    words = ("intel-compilers-2023.1.0.eb", "--", "--filter-deps=GCCcore,binutils")
    assert ("intel-compilers/2023.1.0", "license", True) in kinds(problems(lab, *words, status=1))
