"""A host behind SSH: through paramiko, or through the system's ssh where the host needs more."""

import contextlib
import fnmatch
import functools
import os
import re
import shutil
from pathlib import Path
from typing import Literal

from orchestrator.model.errors import UnreachableError
from orchestrator.model.protocols import Stream, Transport

from . import known_hosts, refusals
from .process import ProcessStream
from .refusals import BeyondParamiko
from .route import REMOTE_COMMAND, Route, ask, resolve

Kind = Literal["auto", "paramiko", "openssh"]

_SETTINGS_BEYOND_PARAMIKO = (
    "IdentityAgent",
    "PKCS11Provider",
    "KnownHostsCommand",
    "RevokedHostKeys",
    "SetEnv",
    "BindAddress",
    "BindInterface",
)
# Distributions send these by default, and a build does not need them.
_TERMINAL_VARIABLES = re.compile(r"LANG(UAGE)?|LC_\w+|XMODIFIERS|COLORTERM|NO_COLOR")


def ssh_transport(destination: str, ssh_config: str | None, kind: Kind) -> Transport:
    """`destination` is what one types after `ssh`. Nothing is read or run before `open`."""
    return _SshTransport(destination, ssh_config, kind)


class _SshTransport:
    def __init__(self, destination: str, ssh_config: str | None, kind: Kind) -> None:
        self._resolve = functools.partial(resolve, destination, ssh_config)
        self._kind = kind
        self._credentials: list[object] = []

    def open(self) -> Stream:
        self._credentials = []
        route = self._resolve()
        self._credentials = _credentials(route)
        if self._kind != "openssh":
            try:
                return _through_paramiko(route, insist=self._kind == "paramiko")
            except BeyondParamiko:
                if self._kind == "paramiko":
                    raise
                self._kind = "openssh"  # or each reconnection could begin with a failed login
        return ProcessStream(
            [*route.command(), REMOTE_COMMAND], functools.partial(refusals.ssh_failure, route)
        )

    def login_renewed(self) -> bool:
        try:
            return _credentials(self._resolve()) != self._credentials
        except UnreachableError:
            return False


def _through_paramiko(route: Route, *, insist: bool) -> Stream:
    if not insist and route.master_is_open():
        raise BeyondParamiko("a ControlMaster")
    if setting := _setting_beyond_paramiko(route):
        raise BeyondParamiko(setting)
    known = known_hosts.KnownKeys(route)
    if known.has_authority and not (insist and known.trusted):
        raise BeyondParamiko("host certificates")
    if not known.trusted and not insist:
        raise BeyondParamiko("other ways to know a host, such as DNS or its name without the port")
    from .paramiko_stream import ParamikoStream  # slow to import

    return ParamikoStream(route, known)


def _setting_beyond_paramiko(route: Route) -> str:
    sent = (name for pattern in route.every("sendenv") for name in fnmatch.filter(os.environ, pattern))
    used = {name: bool(route[name.lower()]) for name in _SETTINGS_BEYOND_PARAMIKO} | {
        "SendEnv": not all(_TERMINAL_VARIABLES.fullmatch(name) for name in sent),
        "ProxyUseFdpass": route["proxyusefdpass"] == "yes",
        "AddressFamily": route["addressfamily"] != "any",
    }
    return next((name for name, is_used in used.items() if is_used), "")


def _credentials(route: Route) -> list[object]:
    """All that the user changes to mend a refused login. While it is the same, another try is pointless."""
    found: list[object] = []
    hop: Route | None = route
    while hop:
        keys = hop.files("identityfile")
        files = [*keys, *hop.files("certificatefile", "controlpath", *known_hosts.FILES)]
        files += [Path(f"{key}-cert.pub") for key in keys]
        found += [hop["user"], hop["hostname"], hop["port"], *map(_version, files)]
        hop = hop.jump
    if os.environ.get("SSH_AUTH_SOCK"):
        with contextlib.suppress(UnreachableError):
            found.append(ask("ssh-add", "-L", seconds=5).stdout)
    if route["gssapiauthentication"] == "yes" and shutil.which("klist"):
        with contextlib.suppress(UnreachableError):
            found.append(ask("klist", seconds=5).stdout)
    return found


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
