"""How ssh would reach a destination, as `ssh -G` tells it, and the command that does so without asking."""

import getopt
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from orchestrator.model.errors import RefusedError, SilentError

from .process import SHELL, last_words

REMOTE_COMMAND = "exec " + " ".join(SHELL)  # all that a login shell is asked to parse
_CONNECT_SECONDS = 15
_MAX_JUMPS = 8
_SSH_OPTIONS = "1246ab:c:e:fgi:kl:m:no:p:qstvxAB:CD:E:F:GI:J:KL:MNO:P:Q:R:S:TVw:W:XYy"
# These say how to get there. The others shape an interactive session, which ours is not.
_ROUTING_OPTIONS = set("46bcilmopBCFIJKkPS")
# ssh keeps the first value that it is given, so these win over the user's.
_FORCED = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ControlMaster=no",
    "ControlPersist=no",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "LogLevel=ERROR",
)


def ask(*argv: str, seconds: float = 30) -> "subprocess.CompletedProcess[str]":
    """Run one of OpenSSH's programs."""
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, errors="surrogateescape", timeout=seconds
        )
    except FileNotFoundError:
        raise RefusedError(f"{argv[0]} was not found on this machine", "Install OpenSSH's client.") from None
    except subprocess.TimeoutExpired:
        raise SilentError(f"`{shlex.join(argv[:2])}` gave no answer in {seconds:g} seconds") from None


def resolve(destination: str, ssh_config: str | None) -> "Route":
    """`destination` is what one types after `ssh`."""
    fix = 'Write what you would type after `ssh`, without a command: for example "-p 2222 me@gpu1".'
    try:
        options, names = getopt.gnu_getopt(shlex.split(destination), _SSH_OPTIONS)
    except (ValueError, getopt.GetoptError) as error:
        raise RefusedError(f"ssh = {destination!r} cannot be read: {error}", fix) from None
    if len(names) != 1:
        raise RefusedError(f"ssh = {destination!r} does not name exactly one host", fix)
    given = [("-F", ssh_config)] if ssh_config else []
    routing = [
        (flag, os.path.expanduser(value)) for flag, value in given + options if flag[1] in _ROUTING_OPTIONS
    ]
    return Route(names[0], routing)


def _words(options: Sequence[tuple[str, str]]) -> list[str]:
    return [word for option in options for word in option if word]


class Route:
    def __init__(self, name: str, options: Sequence[tuple[str, str]], depth: int = 0) -> None:
        self._name = name
        self._options = options
        self.by_hand = shlex.join(["ssh", *_words(options), name])
        answer = ask("ssh", "-G", *_words(options), "--", name)
        if answer.returncode:
            raise RefusedError(
                f"ssh cannot use its settings: {last_words(answer.stderr)}",
                f"Make `{self.by_hand}` work first.",
            )
        self._settings: dict[str, list[str]] = {}
        for line in answer.stdout.splitlines():
            key, _, value = line.partition(" ")
            if value != "none":
                self._settings.setdefault(key.lower(), []).append(value)
        self.jump = self._last_jump(depth) if self["proxyjump"] else None

    def __getitem__(self, key: str) -> str:
        """A setting, by ssh's name for it in lower case. Empty when it has none."""
        return self._settings.get(key, [""])[0]

    def every(self, key: str) -> list[str]:
        return self._settings.get(key, [])

    def _last_jump(self, depth: int) -> "Route":
        if depth == _MAX_JUMPS:
            raise RefusedError(
                f"the jump hosts of {self._name} lead in a circle", "Set `ProxyJump none` for the jump host."
            )
        earlier, _, last = self["proxyjump"].rpartition(",")
        options = [option for option in self._options if option[0] == "-F"]
        options += [("-J", earlier)] if earlier else []
        if with_port := re.fullmatch(r"(.+):(\d+)", last := last.removeprefix("ssh://")):
            last = with_port[1]
            options.append(("-p", with_port[2]))
        return Route(re.sub(r"[\[\]]", "", last), options, depth + 1)

    @property
    def connect_seconds(self) -> int:
        return int(self["connecttimeout"] or 0) or _CONNECT_SECONDS

    @property
    def known_as(self) -> str:
        """The host's name in known_hosts."""
        plain = self["port"] == "22"
        return self["hostkeyalias"] or (self["hostname"] if plain else f"[{self['hostname']}]:{self['port']}")

    def _expand(self, text: str) -> str:
        """The tokens that `ssh -G` leaves as they are."""
        tokens = {
            "%": "%",
            "d": str(Path.home()),
            "h": self["hostname"],
            "k": self["hostkeyalias"] or self._name,
            "n": self._name.rpartition("@")[2],
            "p": self["port"],
            "r": self["user"],
        }
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def files(self, *keys: str) -> list[Path]:
        """The paths in these settings. ssh prints several on a line, unquoted."""
        lines = (line for key in keys for line in self.every(key))
        names = (name for line in lines for name in re.split(r" (?=[/~])", line))
        return [Path(os.path.expanduser(os.path.expandvars(self._expand(name)))) for name in names]

    def proxy(self) -> list[str]:
        """The command whose standard input and output lead to the host's sshd, if it takes one."""
        if self.jump:
            return self.jump.command("-W", f"[{self['hostname']}]:{self['port']}")
        if self["proxycommand"]:
            return [os.environ.get("SHELL") or "/bin/sh", "-c", "exec " + self._expand(self["proxycommand"])]
        return []

    def command(self, *options: str) -> list[str]:
        forced = [*_FORCED, f"ConnectTimeout={self.connect_seconds}"]
        if self.jump:
            # With ProxyJump, ssh would not pass the forced options on to the jump host.
            forced.append("ProxyCommand=" + shlex.join(self.proxy()).replace("%", "%%"))
        own = _words([option for option in self._options if option[0] != "-J"])
        master = ["-S", self["controlpath"].replace("%", "%%")] if self["controlpath"] else []
        return ["ssh", *_words([("-o", each) for each in forced]), *own, *master, *options, "--", self._name]

    def master_is_open(self) -> bool:
        if not os.path.exists(self["controlpath"]):
            return False
        return ask(*self.command("-O", "check"), seconds=self.connect_seconds).returncode == 0
