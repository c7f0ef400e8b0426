"""What people expect of any command."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shlex
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from orchestrator import __version__, api, config
from orchestrator.cli import arguments
from tests.support.lab import BIN
from tests.support.sshd import SshPool

ROOT = Path(__file__).parents[2]


def on_a_terminal(lab, *words, columns=100, env=None):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 30, columns, 0, 0))
    size = {"TERM": "xterm-256color", "COLUMNS": str(columns), "NO_COLOR": ""}
    process = lab.start(*words, stdout=theirs, stderr=theirs, env=size | (env or {}))
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
        while data := screen.read(65536):
            shown += data
    process.wait()
    return shown.decode()


def test_version(lab):
    assert lab.run("--version").stdout == f"orchestrator {__version__}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["sumbit"], "Did you mean submit?"),
        (["submit", "x.eb", "--dry-rn"], "Did you mean --dry-run?"),
        (["submit", "x.eb", "--optarch=GENERIC"], "go after --"),
        (["submit", "x.eb", "--robot"], "always built"),
        (["submit", "x.eb", "--rebuild"], "--rebuild zlib"),
        (["submit", "--rebuild", "x.eb"], "--rebuild zlib"),
        (["plan", "x.eb", "--detach"], "belongs to: submit, resume"),
        (["--json", "runs"], "after the command"),
        (["x.eb"], "orchestrator submit x.eb"),
        (["plan", "zlib/1.3.1"], "zlib-1.3.1.eb"),
        (["plan", "site.toml"], "--config site.toml"),
        (["cancel", "PyTorch"], "cancel --build PyTorch"),
        (["submit"], "at least one recipe"),
        (["submit", "x.eb", "--jobs", "0"], "whole number"),
        (["plan", "recipe/"], "Did you mean recipes?"),
        (["plan", "recipes"], "holds no recipe"),
        (["plan", "x.eb", "--target", "locl"], "Did you mean local?"),
        (["plan", "x.eb", "--config", "absent.toml"], "absent.toml"),
        (["status"], "There are no runs"),
        (["diagnose", "absent.log"], "absent.log"),
        (["prune", "--older-than", "soon"], "not a duration"),
    ],
)
def test_bad_input_gets_its_cause_and_fix(lab, words, expected):
    assert expected in lab.run(*words, status=2).stderr


def test_help_is_a_command_too(lab):
    assert lab.run("help", "logs").stdout == lab.run("logs", "--help").stdout


def test_the_api_refuses_what_the_command_refuses():
    with pytest.raises(api.InputError, match="at least one recipe"):
        api.plan()
    with pytest.raises(api.InputError, match="jobs cannot be 0"):
        api.submit("x.eb", jobs=0)


def test_an_error_is_json_too(lab):
    assert "no runs" in lab.json("status", status=2)["error"]


def test_the_examples_in_the_help_and_the_manual_parse():
    parser, commands = arguments._build()
    lines = [line for each in (parser, *commands.values()) for line in each.epilog.splitlines()]
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        lines += "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).splitlines()
    examples = [
        re.split(r"\s{2,}| [<>|#]", line.strip())[0]
        for line in lines
        if line.strip().startswith("orchestrator ")
    ]
    assert len(examples) > 25
    for example in examples:
        assert arguments.parse(shlex.split(example)[1:]).command


def test_reading_commands_load_nothing_slow(lab):
    probe = "import sys; from orchestrator.cli.main import run; run(['runs']); run(['status'])"
    probe += "; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", probe], env=lab.env, capture_output=True, text=True
    ).stdout.split()
    assert "orchestrator.cli.status" in loaded
    assert not {"networkx", "paramiko", "rich", "jinja2", "tenacity", "easybuild"} & set(loaded)


def test_completion(lab):
    script = 'eval "$(orchestrator completion bash)"; COMP_LINE="orchestrator resume --rec"; COMP_POINT=25; '
    script += 'COMP_TYPE=9; _python_argcomplete orchestrator; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script], env=lab.env, text=True).split() == ["--recheck"]


def test_a_terminal_gets_the_live_view_colour_and_its_width(lab):
    lab.recipe(
        "a-module-with-a-long-name", run=["sleep 2; printf 'a.c:1:1: error: \\033]0;title\\007'; exit 1"]
    )
    shown = on_a_terminal(lab, "submit", lab.recipe("top", ["a-module-with-a-long-name"]))
    assert "1 running" in shown
    assert "\x1b[31m" in shown
    assert "\x1b]" not in shown
    narrow = on_a_terminal(lab, "status", columns=40, env={"NO_COLOR": "1"})
    assert "\x1b" not in narrow
    assert [
        line
        for line in narrow.splitlines()
        if len(line) > 40 and not re.search(r"Log:|Recipe:|orchestrator|\|", line)
    ] == []
    assert f"Recipe: {lab.recipes}" in narrow
    assert "build_log.py" in lab.run("logs", "module", "--file", "easybuild").stdout
    assert "easybuild.log" in lab.run("logs", "module", "--file", "../eb", status=2).stderr
    log = lab.builds("status", status=1)["a-module-with-a-long-name/1"]["attempts"][0]["log"]
    assert lab.json("diagnose", log)["category"] != "none"
    assert "ended already (failed)" in lab.run("cancel").stdout
    assert "Did you mean top?" in lab.run("logs", "tpo", status=2).stderr
    reader, writer = os.pipe()
    os.close(reader)
    for words in (["status"], ["logs", "module"], ["runs", "--json"]):
        assert lab.start(*words, stdout=writer).communicate()[1] == ""
    os.close(writer)


def test_a_closed_pipe_does_not_end_a_run(lab):
    controller = lab.start("submit", lab.recipe("x"))
    controller.stdout.close()
    assert controller.wait() == 0
    assert controller.stderr.read() == ""


def test_a_run_with_nothing_to_build_neither_detaches_nor_hides_a_failed_one(lab):
    good = lab.recipe("good")
    failed = lab.json("submit", good, lab.recipe("bad", run=["false"]), status=1)["run"]
    shown = lab.run("submit", good, "--detach").stdout
    assert "Nothing to build" in shown
    assert "background" not in shown
    resumed = lab.run("resume")
    assert resumed.stdout.splitlines()[0] == shown.splitlines()[0]
    assert f"orchestrator resume {failed}" in resumed.stderr


def test_plan_shows_why_and_a_cycle(lab):
    lab.recipe("base")
    lab.recipe("middle", ["base"])
    top = lab.recipe("top", ["middle"])
    assert lab.json("plan", top, "--why", "base")["why"] == ["top/1", "middle/1", "base/1"]
    lab.recipe("base", ["top"])
    assert re.search(r"(top|base|middle)/1 -> \S+ -> \S+ -> \1/1", lab.run("plan", top, status=2).stderr)


def test_init_writes_what_it_finds_and_never_overwrites(lab):
    lab.run("init", env={"EASYBUILD_GITHUB_USER": "private"})
    path = lab.root / "orchestrator.toml"
    assert config.load(str(path)).targets["stack"].easybuild == {"prefix": str(lab.prefix)}
    assert "is there already" in lab.run("init", status=2).stderr
    assert list(lab.builds("plan", lab.recipe("x"))) == ["x/1"]


def test_init_sees_the_settings_that_its_setup_lines_make(lab):
    setup = f'export EASYBUILD_PREFIX="{lab.root}/mes logiciels é"'
    lab.run("init", "--setup", setup)
    written = config.load(str(lab.root / "orchestrator.toml"))
    assert written.hosts["local"].setup == setup
    assert written.targets["stack"].easybuild == {"prefix": f"{lab.root}/mes logiciels é"}


def test_init_probes_the_ssh_hosts_that_are_named(lab):
    with SshPool(lab.root / "ssh") as pool:
        pool.add("gpu1")
        pool.add("gpu2").stop()
        shown = lab.run("init", *(f"-F {pool.config} {name}" for name in ("gpu1", "gpu2"))).stdout
    assert re.search(r"gpu1 +yes", shown)
    assert re.search(r"gpu2 +no", shown)
    assert config.load(str(lab.root / "orchestrator.toml")).targets["stack"].hosts == ("gpu1", "gpu2")


def test_the_api_example_of_the_manual_runs(lab):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.DOTALL)
    lab.recipe("x")
    result = subprocess.run(
        [BIN / "python", "-c", example], env=lab.env, cwd=lab.root, capture_output=True, text=True
    )
    assert result.stdout.splitlines() == ["x/1 needs ()", "x/1 succeeded", "succeeded"], result.stderr
    assert lab.json("prune")["removed"] == []
    run = json.loads(lab.run("runs", "--json").stdout)["runs"][0]["run"]
    assert lab.json("prune", "--older-than", "0s")["removed"] == [run]
    assert not list((lab.state / "runs").iterdir())
