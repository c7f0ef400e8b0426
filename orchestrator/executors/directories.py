"""The controller's side of attempts' directories on one host, which every executor works through."""

from collections.abc import Sequence
from typing import Any

import msgspec

from orchestrator.agent.attempts import POLL_SECONDS
from orchestrator.model.attempt import Ending
from orchestrator.model.protocols import Host, Job, Observation, Work
from orchestrator.model.resources import Grant

_DEVICE_VARIABLES = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "ROCR_VISIBLE_DEVICES"}


class Directories:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._known: dict[str, dict[str, Any]] = {}

    def stage(self, work: Work, job: Job, *, batch: bool) -> str:
        """Returns the stamp that `attempts.start` wants."""
        description = {
            "task": job.task,
            "spec": job.spec,
            "token": work.attempt.token,
            "run": work.run,
            "log": work.plan.log_name,
            "timeout": work.attempt.grant.timeout,
            "environment": {} if batch else _devices(work.attempt.grant),
            "batch": batch,
        }
        self._known.pop(work.host_directory, None)
        return str(self._host.call("attempts.stage", directory=work.host_directory, job=description))

    def watch(
        self, works: Sequence[Work], wait: float, poll: float = POLL_SECONDS
    ) -> dict[str, dict[str, Any]]:
        """What the agent sees of each attempt, by token, as soon as any differs from the last look."""
        known = {work.host_directory: self._known.get(work.host_directory) for work in works}
        news = self._host.call("attempts.watch", deadline=wait + 120, known=known, wait=wait, poll=poll)
        self._known = known | news
        return {work.attempt.token: self._known[work.host_directory] for work in works}

    def interrupt(self) -> None:
        self._host.notify("attempts.interrupt")


def observation(seen: dict[str, Any]) -> Observation:
    return Observation(
        state=seen["state"],
        log_size=seen.get("log_size", 0),
        active=seen.get("active", 0),
        note=seen.get("note", ""),
        job=seen.get("claim", {}).get("job", ""),
        ending=msgspec.convert(seen["ending"], Ending) if "ending" in seen else None,
    )


def _devices(grant: Grant) -> dict[str, str]:
    if not grant.devices:
        return dict.fromkeys(_DEVICE_VARIABLES.values(), "") if grant.hide_gpus else {}
    numbers = {
        variable: ",".join(gpu.device for gpu in grant.devices if gpu.vendor == vendor)
        for vendor, variable in _DEVICE_VARIABLES.items()
    }
    # nvidia-smi numbers devices by bus; CUDA by default does not.
    return {name: value for name, value in numbers.items() if value} | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
