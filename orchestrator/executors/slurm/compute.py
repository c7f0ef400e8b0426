"""What the compute nodes are, which can differ from the login node, and how to run a program on one."""

import contextlib
import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from orchestrator.model.errors import HostError
from orchestrator.model.protocols import Host
from orchestrator.model.resources import Grant, Platform
from orchestrator.model.units import GIB

from . import output
from .client import Client
from .requests import Partitions

PROBE_WAIT = 10
RESOLVE_WAIT = 300
_KEEP_PROBED = 7 * 86400
_KEEP_GUESSED = 3600
_SMALL = Grant(cores=1, memory=2 * GIB, time_limit=1800, guessed=("cores", "memory"))
# srun knows only some of sbatch's options.
_PLACING = (
    *("account", "clusters", "constraint", "exclude", "gpus", "gpus-per-node", "gres", "mem", "mem-per-cpu"),
    *("nodelist", "partition", "qos", "reservation", "wckey"),
)


class _Probe(msgspec.Struct):
    platform: Platform
    expires: float


class ComputeNodes:
    def __init__(self, host: Host, client: Client, partitions: Partitions, cache: Path) -> None:
        self._host = host
        self._client = client
        self._cache = cache
        request = partitions.request(_SMALL)
        self._request = request._replace(options=tuple(o for o in request.options if o[0] in _PLACING))
        self._kinds = partitions.chosen(dict(request.options))

    def _srun(self, wait: int, then: str) -> list[str]:
        """The host's set-up runs on the node too, as it does for a build: it may choose a tree by CPU."""
        srun = ["srun", "--quiet", f"--immediate={wait}", "--job-name=orchestrator-plan", "--export=ALL"]
        script = f"{self._host.shell_prelude()}\nexec {then}"
        return [*self._client.prefix, *srun, *self._request.words(), "bash", "-c", script, "orchestrator"]

    def launcher(self) -> list[str]:
        return self._srun(RESOLVE_WAIT, '"$@"')

    def platform(self) -> Platform:
        """Asked anew when the partition's nodes, our options or the login node's system change."""
        login = self._host.facts().platform
        identity = msgspec.json.encode([self._host.name, login, self._kinds, self._request.options])
        path = self._cache / f"slurm-platform-{hashlib.sha256(identity).hexdigest()[:16]}.json"
        known = None
        with contextlib.suppress(OSError, msgspec.DecodeError):
            known = msgspec.json.decode(path.read_bytes(), type=_Probe)
        if not known or known.expires < time.time():
            try:
                known = _Probe(self._ask(), time.time() + _KEEP_PROBED)
            except HostError:
                platform = known.platform if known else self._guess(login, self._kinds)
                known = _Probe(platform, time.time() + _KEEP_GUESSED)
            with contextlib.suppress(OSError):
                self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.write_bytes(msgspec.json.encode(known))
        return known.platform

    def _ask(self) -> Platform:
        python = self._srun(PROBE_WAIT, '"$python" -I -S "$@"')
        answer = self._host.call("programs.ask", deadline=180, python=python, module="facts", question={})
        return msgspec.convert(answer, Platform)

    def _guess(self, login: Platform, kinds: Sequence[output.NodeKind]) -> Platform:
        """No node is free. Slurm knows their architecture, which is what recipes choose dependencies by."""
        nodes = self._client.run("scontrol", "--oneliner", "show", "node", *(k.names for k in kinds[:1])).out
        found = {output.fields(line).get("Arch") for line in nodes.split("\n")} - {None, login.arch}
        return Platform(login.os, str(min(map(str, found))), "unknown") if found and kinds else login
