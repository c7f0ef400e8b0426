"""`init`: a short, working configuration from what the hosts turn out to have."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.agent import files
from orchestrator.config import LOCAL
from orchestrator.journal.store import Store
from orchestrator.model.errors import InputError, OrchestratorError
from orchestrator.model.settings import Config, HostSettings, TargetSettings
from orchestrator.model.views import HostView

from . import threads
from .fleet import Fleet
from .surveying import survey

# Those that decide where a tree is and how it is named. Others, such as tokens, stay out of the file.
_CARRIED = (
    "prefix",
    "installpath",
    "sourcepath",
    "buildpath",
    "module-naming-scheme",
    "optarch",
    "cuda-compute-capabilities",
)
_RULE = """\
# Large builds get what they need. Later rules win.
# [[rules]]
# match = "PyTorch/*"
# cores = 32
# memory = "128G"
# gpus = 1
# timeout = "50h"
"""


def write_starter(
    destinations: Sequence[str], setup: str, given: str | None, store: Store
) -> tuple[Path, list[HostView]]:
    path = Path(given or "orchestrator.toml").expanduser().absolute()
    if path.exists():
        raise InputError(f"{path} is there already", "Edit it, or name another file with --config.")
    named = _named(destinations) or {LOCAL: HostSettings(LOCAL)}
    hosts = {name: replace(host, setup=setup) for name, host in named.items()}
    targets = {"stack": TargetSettings("stack", tuple(hosts))}
    config = Config(hosts=hosts, targets=targets)
    views = survey(config, store)
    with contextlib.closing(Fleet(config, targets, store, files.unique())) as fleet:
        reachable = [view.name for view in views if view.reachable]
        partitions = {
            name: call.result()
            for name, call in threads.each(reachable, lambda name: _partition(fleet, name)).items()
        }
        options = _settings(fleet, reachable[0]) if reachable else {}
    hosts = {
        name: replace(host, slurm={"partition": partitions[name]}) if partitions.get(name) else host
        for name, host in hosts.items()
    }
    capabilities = {
        gpu.capability for view in views for gpu in view.gpus if gpu.vendor == "nvidia" and gpu.capability
    }
    if capabilities:
        options.setdefault("cuda-compute-capabilities", ",".join(sorted(capabilities)))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(_text(hosts, views, options))
    return path, views


def _named(destinations: Sequence[str]) -> dict[str, HostSettings]:
    hosts: dict[str, HostSettings] = {}
    for destination in dict.fromkeys(destinations):
        machine = (destination.split() or [""])[-1].rpartition("@")[2]
        name = re.sub(r"\W+", "-", re.sub(r"\.[A-Za-z].*", "", machine), flags=re.ASCII).strip("-")
        if not name:
            raise InputError(f'"{destination}" names no host', "Give what you would type after ssh.")
        name = f"{name}-{len(hosts) + 1}" if name in hosts else name
        hosts[name] = HostSettings(name, ssh=destination)
    return hosts


def _output(fleet: Fleet, name: str, *argv: str) -> str:
    with contextlib.suppress(OrchestratorError):
        answer = fleet.host(name).call("commands.run", argv=argv, timeout=20)
        if answer["status"] == 0:
            return str(answer["out"])
    return ""


def _partition(fleet: Fleet, name: str) -> str:
    """Slurm's default one, if this is a login node."""
    listed = _output(fleet, name, "sinfo", "--noheader", "--format=%P").split()
    return next((each for each in listed if each.endswith("*")), listed[0] if listed else "").rstrip("*")


def _settings(fleet: Fleet, name: str) -> dict[str, str]:
    """What the site has set, by eb's own account: (E)nvironment and (F)iles, and not (D)efaults."""
    shown = _output(fleet, name, "eb", "--show-config")
    found = dict(re.findall(r"^([\w-]+) +\([EF]\) = (.*\S)", shown, re.MULTILINE))
    for variable in fleet.host(name).call("commands.variables", prefix="EASYBUILD_") if not shown else ():
        value = _output(fleet, name, "printenv", variable).rstrip("\n")
        found[variable.removeprefix("EASYBUILD_").lower().replace("_", "-")] = value
    prefix = found.get("prefix")
    derived = {prefix, f"{prefix}/sources", f"{prefix}/build"} if prefix else set()
    joined = {
        key: found[key].replace(", ", ":" if key == "sourcepath" else ",") for key in _CARRIED if key in found
    }
    return {key: value for key, value in joined.items() if key == "prefix" or value not in derived}


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and lists are TOML's too


def _text(hosts: dict[str, HostSettings], views: Sequence[HostView], options: dict[str, str]) -> str:
    lines = ["# orchestrator's configuration. `orchestrator hosts` checks it.", ""]
    for view in views:
        host = hosts[view.name]
        about = (
            f"{view.os}, {view.cores} cores, {len(view.gpus)} GPUs" if view.reachable else "it did not answer"
        )
        lines.append(f"[hosts.{host.name}]  # {about}")
        lines += [f"ssh = {_quoted(host.ssh)}"] if host.ssh else []
        setup = f"setup = {_quoted(host.setup)}" if host.setup else '# setup = "module load EasyBuild"'
        lines += [f"{setup}  # shell lines that run first", "# jobs = 4  # builds at once"]
        if host.slurm:
            lines.append(
                f"[hosts.{host.name}.slurm]  # sbatch's long options; remove it to build on the host itself"
            )
            lines += [f"{key} = {_quoted(value)}" for key, value in host.slurm.items()]
        lines.append("")
    lines += [
        "[targets.stack]  # one software tree, and the hosts that share it",
        f"hosts = {_quoted(list(hosts))}",
    ]
    lines.append("[targets.stack.easybuild]  # eb's long options, over the hosts' own configuration")
    lines += [f"{key} = {_quoted(value)}" for key, value in options.items()]
    lines += [] if options.keys() & {"prefix", "installpath"} else ['# prefix = "/sw/stack"']
    return "\n".join([*lines, "", _RULE])
