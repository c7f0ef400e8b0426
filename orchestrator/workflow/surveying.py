"""`hosts`: what each host is and has, and what is wrong with it."""

import contextlib

import msgspec

from orchestrator.agent import files
from orchestrator.config import LOCAL
from orchestrator.journal.store import Store
from orchestrator.model.errors import OrchestratorError
from orchestrator.model.plan import Problem
from orchestrator.model.resources import Gpu
from orchestrator.model.settings import Config, TargetSettings
from orchestrator.model.units import GIB, size_text
from orchestrator.model.views import HostView

from . import threads
from .fleet import Fleet


def survey(config: Config, store: Store) -> list[HostView]:
    targets = config.targets or {LOCAL: TargetSettings(LOCAL, (LOCAL,))}
    used = {name for target in targets.values() for name in target.hosts}
    names = [name for name in config.hosts if name != LOCAL or name in used]
    with contextlib.closing(Fleet(config, targets, store, files.unique())) as fleet:
        return [call.result() for call in threads.each(names, lambda name: _survey(fleet, name)).values()]


def _survey(fleet: Fleet, name: str) -> HostView:
    if fleet.dormant(name):
        return HostView(name, reachable=None)
    host = fleet.host(name)
    try:
        facts = host.facts()
        devices = host.call("facts.gpus")
    except OrchestratorError as error:
        fix = error.fix or f"Check that this works: ssh {fleet.settings(name).ssh}"
        return HostView(
            name, reachable=False, problems=(Problem(None, "connection", True, error.message, fix),)
        )
    problems, tools = [], {}
    if devices["problem"]:
        problems.append(
            Problem(None, "gpu", False, devices["problem"], "Reload the driver, or reboot the host.")
        )
    workdir = f"Set hosts.{name}.workdir."
    if not facts.workdir_writable:
        problems.append(Problem(None, "permission", True, f"{facts.workdir} cannot be written", workdir))
    elif facts.free_disk < GIB:
        room = f"{facts.workdir} has only {size_text(facts.free_disk)} free"
        problems.append(Problem(None, "disk-full", False, room, workdir))
    try:
        if (capacity := fleet.capacity(name)).queue:
            tools["Slurm"] = f"(up to {capacity.cores} cores and {len(capacity.gpus)} GPUs a node)"
        for target in (each.name for each in fleet.targets.values() if name in each.hosts):
            found, lacks = fleet.builder(target).survey(host)
            tools |= found
            problems += lacks
    except OrchestratorError as error:
        problems.append(Problem(None, "unknown", True, error.message, error.fix))
    return HostView(
        name,
        reachable=True,
        hostname=facts.hostname,
        os=facts.platform.os,
        arch=facts.platform.arch,
        cpu=facts.platform.cpu,
        cores=facts.cores,
        memory=facts.memory,
        free_disk=facts.free_disk,
        python=facts.python,
        gpus=msgspec.convert(devices["gpus"], tuple[Gpu, ...]),
        tools=tools,
        problems=tuple(dict.fromkeys(problems)),
    )
