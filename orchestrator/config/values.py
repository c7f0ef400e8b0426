"""Turns TOML tables into settings, led by the settings' own types. Each error names its key and its fix."""

import re
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import msgspec

from orchestrator.model.errors import nearest
from orchestrator.model.settings import Config, Option
from orchestrator.model.units import parse_duration, parse_size

S = TypeVar("S", bound=msgspec.Struct)
_SIZES = ("memory", "max_memory")
_MAY_BE_ZERO = ("gpus", "retry_tests")
_LARGEST = 1_000_000
_SECTIONS = ("path", "hosts", "targets", "rules", "events")
_EB_OPTIONS = ("prefix", "installpath", "sourcepath", "robot", "robot_paths", "cuda_compute_capabilities")
_SBATCH_OPTIONS = ("partition", "account", "qos", "constraint", "gres", "reservation")


class BadValueError(Exception):
    def __init__(self, key: str, problem: str, fix: str = "") -> None:
        super().__init__(f"{key}: {problem}")
        self.fix = fix


def settings(kind: type[S], table: object, where: str, **given: Any) -> S:
    fields = {field.name: field.type for field in msgspec.structs.fields(kind) if field.name not in given}
    values = {}
    for key, value in as_table(table, where).items():
        name, place = key.replace("-", "_"), f"{where}.{key}".lstrip(".")
        if name not in fields:
            fix = nearest(name, fields) or f"The keys are: {', '.join(fields)}."
            raise BadValueError(place, "no such key", _elsewhere(name, value, where) or fix)
        values[name] = _value(fields[name], value, place, name)
    return kind(**values, **given)


def _elsewhere(name: str, value: object, where: str) -> str:
    """The fix for a key that is right in another table."""
    section, _, rest = where.partition(".")
    if where and name in Config.__struct_fields__ and name not in _SECTIONS:
        return "Move it to the top of the file, above the first table."
    if section == "targets" and "." not in rest and name in _EB_OPTIONS:
        return f"eb's options go under [{where}.easybuild]."
    if section == "hosts" and name in _SBATCH_OPTIONS:
        return f"sbatch's options go under [{where}.slurm]."
    if section == "hosts" and isinstance(value, dict) and not nearest(name, ["slurm"]):
        return "Name the table without dots, as in [hosts.gpu1], and give the full address as its `ssh`."
    return ""


def as_table(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadValueError(where, "must be a table", f"Write it as [{where}], with its keys below.")
    return value


def _value(kind: Any, value: Any, where: str, name: str) -> Any:
    if isinstance(kind, types.UnionType) and types.NoneType in kind.__args__:
        kind = kind.__args__[0]
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is dict:
        return _options(as_table(value, where), where, name, arguments[1] == Option)
    if origin is tuple:
        return tuple(_text(item, where) for item in (value if isinstance(value, list) else [value]))
    if origin is Literal:
        if value not in arguments:
            raise BadValueError(where, f"cannot be {value!r}", f"Use one of: {', '.join(arguments)}.")
        return value
    if issubclass(kind, msgspec.Struct):
        return settings(kind, value, where)
    if kind is bool:
        if str(value).lower() not in ("true", "false"):
            raise BadValueError(where, f"cannot be {value!r}", "Write true or false.")
        return str(value).lower() == "true"
    if kind is float:
        return _quantity(parse_duration, value, where)
    if kind is int:
        return _quantity(parse_size, value, where) if name in _SIZES else _count(value, where, name)
    return _text(value, where)


def _text(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or "\0" in str(value):
        raise BadValueError(where, "must be text", "Put one value in quotes.")
    return str(value)


def _quantity(parse: Callable[[str], float], value: object, where: str) -> float:
    try:
        amount = parse(str(value))
    except ValueError as error:
        raise BadValueError(where, str(error)) from None
    if amount <= 0:
        raise BadValueError(where, "must be more than zero", "Leave the key out to set no limit.")
    return amount


def _count(value: object, where: str, name: str) -> int:
    least = 0 if name in _MAY_BE_ZERO else 1
    if value is True and name == "retry_tests":
        return 1
    match = re.fullmatch(r"\s*(\d{1,9})(\.0*)?\s*", "0" if value is False else str(value))
    if not match or not least <= int(match[1]) <= _LARGEST:
        raise BadValueError(
            where, f"cannot be {value!r}", f"Give a whole number from {least} to {_LARGEST:,}."
        )
    return int(match[1])


def _options(table: dict[str, Any], where: str, name: str, typed: bool) -> dict[str, Option]:
    """The long options of eb or sbatch, or a plain table of names."""
    options: dict[str, Option] = {}
    for key, value in table.items():
        place = f"{where}.{key}"
        if name in ("easybuild", "slurm"):
            key = key.removeprefix("--").replace("_", "-")
            if not re.fullmatch(r"[A-Za-z][\w-]*", key):
                raise BadValueError(place, "is not a long option", 'Write it as in partition = "build".')
        if isinstance(value, bool):
            if typed or value:
                options[key] = value if typed else ""
        elif isinstance(value, list):
            items = tuple(_text(item, place) for item in value)
            options[key] = items if typed else ",".join(items)
        else:
            options[key] = _text(value, place)
    return options
