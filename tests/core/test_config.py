import re
from pathlib import Path

import pytest

from orchestrator import config
from orchestrator.model.errors import InputError
from orchestrator.model.units import GIB

ROOT = Path(__file__).parents[2]
SAMPLE = """\
[hosts.gpu1]
ssh = "builder@gpu1"
ssh_config = "~/clés ssh/config"
setup = '''
module load EasyBuild
'''
[hosts.gpu1.slurm]
mem_per_cpu = 4000
exclusive = true
[targets.gpu]
hosts = "gpu1"
[targets.gpu.easybuild]
cuda-compute-capabilities = [8.0, 8.6]
try-software-version = 1.10
rpath = false
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "orchestrator.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return config.load(str(path))

    return load


def test_values_mean_what_was_typed(load):
    loaded = load(SAMPLE)
    host = loaded.hosts["gpu1"]
    assert host.ssh_config == f"{Path.home()}/clés ssh/config"
    assert host.slurm == {"mem-per-cpu": "4000", "exclusive": ""}
    assert loaded.targets["gpu"].hosts == ("gpu1",)
    assert loaded.targets["gpu"].easybuild == {
        "cuda-compute-capabilities": ("8.0", "8.6"),
        "try-software-version": "1.10",
        "rpath": False,
    }


def test_only_this_machines_work_folder_is_relative_to_the_file(load, tmp_path):
    hosts = load("hosts = {a.workdir = 'w', b = {ssh = 'b', workdir = 'w'}, c.workdir = '$SCRATCH'}").hosts
    assert [hosts[name].workdir for name in "abc"] == [str(tmp_path / "w"), "w", "$SCRATCH"]


@pytest.mark.parametrize("saved", [SAMPLE.replace("\n", "\r\n"), "\ufeff" + SAMPLE, SAMPLE.rstrip()])
def test_a_file_as_people_save_it(load, saved):
    assert load(saved) == load(SAMPLE)


@pytest.mark.parametrize("memory", ["128G", "128GB", "128 GiB", "128g", "0.125T", "131072M"])
def test_sizes(load, memory):
    assert load(f'[[rules]]\nmemory = "{memory}"').rules[0].memory == 128 * GIB


@pytest.mark.parametrize(
    ("timeout", "seconds"),
    [
        ("90m", 5400),
        ("1h30m", 5400),
        ("1.5 hours", 5400),
        ("01:30:00", 5400),
        ("1-12:00:00", 129600),
        ("2d", 172800),
    ],
)
def test_durations(load, timeout, seconds):
    assert load(f'[[rules]]\ntimeout = "{timeout}"').rules[0].timeout == seconds


@pytest.mark.parametrize(
    ("text", "message", "fix"),
    [
        ("[[rules]]\nmemroy = '1G'", "rules[1].memroy: no such key", "Did you mean memory?"),
        ("[targets.a]\nprefix = '/sw'", "targets.a.prefix", "[targets.a.easybuild]"),
        ("[hosts.a]\npartition = 'x'", "hosts.a.partition", "[hosts.a.slurm]"),
        ("[hosts.a]\ngive_up_after = '5m'", "hosts.a.give_up_after", "top of the file"),
        ("[hosts.a.example.org]", "hosts.a.example", "without dots"),
        ("[hosts.a]\n[hosts.b]\n[targets.t]\nhosts = 'a,b'", "targets.t.hosts", "Write a list"),
        ("retry_wait =\xa0'1s'", "line 1", "no-break space"),
        ("[host.a]", "host: no such key", "Did you mean hosts?"),
        ("[[rules]]\nmemory = 128", "a number and a unit", ""),
        ("[[rules]]\ntimeout = '12:30'", "is not a duration", ""),
        ("[[rules]]\ncores = 0", "rules[1].cores", "whole number"),
        ("[[rules]]\ncores = 1.5", "rules[1].cores", "whole number"),
        ("[rules]\ncores = 1", "list of tables", "[[rules]]"),
        ("[hosts.gpu1]\n[targets.a]\nhosts = ['gpu2']", 'no host "gpu2"', "Did you mean gpu1?"),
        ("[hosts]\na = 1", "hosts.a: must be a table", "[hosts.a]"),
        ("[hosts.a]\nallocate = 'x'", "hosts.a.release", "together"),
        ("[hosts.a]\ntransport = 'telnet'", "hosts.a.transport", "paramiko"),
        ('[hosts."../x"]', "no usable name", "letters"),
        ("[targets.a.easybuild]\nprefix = { a = 1 }", "targets.a.easybuild.prefix", "quotes"),
        ("[[rules]]\nmemory = 128G", "memory = 128G", "quotes"),
        (b"# caf\xe9", "not UTF-8", "Save it as UTF-8"),
        ("a = " + "[" * 100_000, "nests deeper", "brackets"),
        ("a" + ".a" * 100_000 + " = 1", "nests deeper", "keys"),
        ("#" * 5_000_000, "4 MiB", "right file"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_an_error_names_the_file_the_key_and_the_fix(load, text, message, fix):
    with pytest.raises(InputError) as caught:
        load(text)
    assert "orchestrator.toml" in caught.value.message
    assert message in caught.value.message
    assert fix in caught.value.fix


def test_where_the_file_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    monkeypatch.delenv("ORCHESTRATOR_CONFIG", raising=False)
    assert config.load().path is None
    for name in ("xdg/orchestrator/orchestrator.toml", "orchestrator.toml", "named.toml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        if name == "named.toml":
            monkeypatch.setenv("ORCHESTRATOR_CONFIG", name)
        assert config.load().path == str(tmp_path / name)
    assert config.load("orchestrator.toml").path == str(tmp_path / "orchestrator.toml")


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_configurations_load(path):
    assert config.load(str(path)).targets


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.name
)
def test_the_manuals_examples_load(load, page):
    for block in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL):
        if "[[rule]]" not in block:
            assert load(block).hosts
