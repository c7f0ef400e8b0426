"""From a file to a checked `Config`."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrator.model.errors import InputError, nearest
from orchestrator.model.resources import Rule
from orchestrator.model.settings import Config, HostSettings, TargetSettings
from orchestrator.model.units import MIB

from .values import BadValueError, as_table, settings

LOCAL = "local"
MAX_BYTES = 4 * MIB
MAX_DEPTH = 32
_TEXT_OR_COMMENT = re.compile(r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*''')
_DEEP_KEY = re.compile(rf"^[^.\n]*+(?:\.[^.\n=,]*+){{{MAX_DEPTH}}}", re.MULTILINE)


def find(given: str | None) -> Path | None:
    if named := given or os.environ.get("ORCHESTRATOR_CONFIG"):
        return Path(named).expanduser().absolute()
    home = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
    usual = (Path("orchestrator.toml").absolute(), home / "orchestrator" / "orchestrator.toml")
    return next((path for path in usual if os.path.exists(path)), None)


def load(given: str | None = None) -> Config:
    """Every configuration has the host `local`, this machine, unless it gives that name to another."""
    path = find(given)
    if path is None:
        return Config(hosts={LOCAL: HostSettings(LOCAL)})
    try:
        return _config(_document(path), path)
    except BadValueError as error:
        raise InputError(f"{path}: {error}", error.fix) from None


def _document(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the configuration {path}: {error.strerror}",
            "Check --config and ORCHESTRATOR_CONFIG, or write one with: orchestrator init",
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 4 MiB", "Check that it is the right file.")
    if _too_deep(_TEXT_OR_COMMENT.sub("", text)):
        raise InputError(f"{path} nests deeper than the limit of {MAX_DEPTH}", "Check its brackets and keys.")
    try:
        # A float stays as typed: the version 1.10 is not 1.1.
        return tomllib.loads(text, parse_float=lambda typed: typed)
    except ValueError as error:
        fix = 'Text needs straight quotes, as in memory = "128G", and each key and table may stand only once.'
        line = _quoted_line(text, str(error))
        fix = "That line has a no-break space. Type an ordinary one." if "\xa0" in line else fix
        raise InputError(f"{path} is not valid TOML: {error}{line}", fix) from None


def _quoted_line(text: str, message: str) -> str:
    number = re.search(r"line (\d+)", message)
    return f"\n    {text.split(chr(10))[int(number[1]) - 1].strip(' ')[:200]}" if number else ""


def _too_deep(structure: str) -> bool:
    depth = 0
    for bracket in re.finditer(r"[][{}]", structure):
        depth += 1 if bracket[0] in "[{" else -1
        if depth > MAX_DEPTH:
            return True
    return bool(_DEEP_KEY.search(structure))


def _config(document: dict[str, Any], path: Path) -> Config:
    def here(name: str) -> str:
        return os.path.normpath(path.parent / os.path.expanduser(os.path.expandvars(name)))

    def anchored(host: HostSettings) -> HostSettings:
        workdir = host.workdir
        # `~` and variables are left to the host, whose `setup` may define them.
        if workdir and not (host.ssh or host.allocate or workdir.startswith(("~", "$"))):
            workdir = os.path.join(path.parent, workdir)
        return replace(host, ssh_config=host.ssh_config and here(host.ssh_config), workdir=workdir)

    hosts = {name: anchored(_host(name, table)) for name, table in _named(document, "hosts")}
    declared = tuple(hosts) or (LOCAL,)
    hosts.setdefault(LOCAL, HostSettings(LOCAL))
    targets = {}
    for name, table in _named(document, "targets"):
        target = settings(TargetSettings, table, f"targets.{name}", name=name)
        if target.rpm and target.easybuild:
            raise BadValueError(f"targets.{name}", "has both easybuild and rpm", "Make two targets of it.")
        _known(target.hosts, hosts, f"targets.{name}.hosts", "host")
        rpm = target.rpm and replace(target.rpm, repo=target.rpm.repo and here(target.rpm.repo))
        targets[name] = replace(target, hosts=tuple(dict.fromkeys(target.hosts or declared)), rpm=rpm)
    if not targets and declared != (LOCAL,):
        targets["default"] = TargetSettings("default", declared)
    tables = document.pop("rules", [])
    if not isinstance(tables, list):
        raise BadValueError(
            "rules", "must be a list of tables", "Write each as [[rules]], with two brackets."
        )
    rules = tuple(settings(Rule, table, f"rules[{number}]") for number, table in enumerate(tables, 1))
    for number, rule in enumerate(rules, 1):
        _known(rule.hosts or (), hosts, f"rules[{number}].hosts", "host")
        _known([rule.target] if rule.target else (), targets or [LOCAL], f"rules[{number}].target", "target")
    config = settings(Config, document, "", path=str(path))
    diagnosis_rules = tuple(map(here, config.diagnosis_rules))
    if config.events.webhook and not config.events.webhook.startswith(("http://", "https://")):
        raise BadValueError("events.webhook", "is not a web address", "Start it with https:// or http://.")
    return replace(config, hosts=hosts, targets=targets, rules=rules, diagnosis_rules=diagnosis_rules)


def _named(document: dict[str, Any], section: str) -> Iterable[tuple[str, Any]]:
    tables = as_table(document.pop(section, {}), section)
    for name in tables:
        if not re.fullmatch(r"\w[\w.+@-]{0,99}", name):
            raise BadValueError(f'{section}."{name}"', "is no usable name", "Use letters, digits and . _ + -")
    return tables.items()


def _host(name: str, table: object) -> HostSettings:
    host = settings(HostSettings, table, f"hosts.{name}", name=name)
    if bool(host.allocate) != bool(host.release):
        missing = "release" if host.allocate else "allocate"
        raise BadValueError(f"hosts.{name}.{missing}", "is missing", "Give allocate and release together.")
    if host.ssh is not None and not host.ssh.strip():
        raise BadValueError(f"hosts.{name}.ssh", "is empty", "Leave the key out for this machine.")
    return host


def _known(names: Iterable[str], choices: Iterable[str], where: str, noun: str) -> None:
    for name in names:
        if name not in choices:
            fix = nearest(name, choices) or f"Add a table [{noun}s.{name}]."
            fix = f'Write a list, as in ["{noun}1", "{noun}2"].' if re.search("[, ]", name) else fix
            raise BadValueError(where, f'there is no {noun} "{name}"', fix)
