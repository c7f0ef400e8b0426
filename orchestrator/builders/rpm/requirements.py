"""rpm's requirements: versions, ranges and rich dependencies."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

_SEGMENT = re.compile(r"~|\^|[a-zA-Z]+|[0-9]+")
_VERSION = re.compile(r"(?:([0-9]*):)?(.*?)(?:-([^-]*))?")
_COMPARISON = re.compile(r"[<=>]+")
_TILDE, _END, _CARET, _LETTERS, _NUMBER = range(5)


class Range(NamedTuple):
    """`foo >= 1.2`, whether it is required or provided."""

    name: str
    comparison: str = ""
    version: str = ""

    def overlaps(self, other: "Range") -> bool:
        if not self.version or not other.version:
            return True
        ours, our_release = _split(self.version)
        theirs, their_release = _split(other.version)
        if our_release and their_release:
            ours, theirs = (*ours, _key(our_release)), (*theirs, _key(their_release))
        elif ours == theirs and our_release != their_release:
            # A version without a release stands for all its releases.
            whole = other if our_release else self
            if "=" in whole.comparison:
                return True
        if ours < theirs:
            return ">" in self.comparison or "<" in other.comparison
        if ours > theirs:
            return "<" in self.comparison or ">" in other.comparison
        return not set(self.comparison).isdisjoint(other.comparison)


class Rich(NamedTuple):
    operator: str
    operands: "tuple[Requirement, ...]"  # for `if` and `unless`: the need, the condition, and any `else`

    @property
    def wanted(self) -> "tuple[Requirement, ...]":
        """The operands that can bring a package in."""
        return self.operands[::2] if self.operator in ("if", "unless", "without") else self.operands


Requirement = Range | Rich


def _key(version: str) -> tuple[object, ...]:
    """Sorts as rpm does: 1~rc < 1 < 1^git < 1a < 1.0."""
    keys = (
        (_NUMBER, int(part)) if part.isdigit() else ({"~": _TILDE, "^": _CARET}.get(part, _LETTERS), part)
        for part in _SEGMENT.findall(version)
    )
    return (*keys, (_END, ""))


@cache
def _split(text: str) -> tuple[tuple[object, ...], str]:
    match = _VERSION.fullmatch(text)
    assert match
    return (int(match[1] or 0), _key(match[2])), match[3] or ""


@cache
def parse(text: str) -> Requirement:
    """The text has been through rpm, so it is well formed."""
    if not text.startswith("("):
        return Range(*text.split()[:3])
    return _operand(list(_tokens(text))[::-1])


def _tokens(text: str) -> Iterator[str]:
    """Names have brackets of their own, as in `(pkgconfig(a) or b)`."""
    for word in text.split():
        name = word.lstrip("(")
        closing = max(0, name.count(")") - name.count("("))
        yield from "(" * (len(word) - len(name))
        if len(name) > closing:
            yield name[: len(name) - closing]
        yield from ")" * closing


def _operand(rest: list[str]) -> Requirement:
    first = rest.pop()
    if first != "(":
        return Range(first, rest.pop(), rest.pop()) if _COMPARISON.fullmatch(rest[-1]) else Range(first)
    operands, operators = [_operand(rest)], []
    while (word := rest.pop()) != ")":
        operators.append(word)
        operands.append(_operand(rest))
    return Rich(operators[0], tuple(operands)) if operators else operands[0]


def ranges(requirement: Requirement) -> Iterator[Range]:
    if isinstance(requirement, Range):
        yield requirement
    else:
        for operand in requirement.wanted:
            yield from ranges(operand)


def can_be_met(requirement: Requirement, exists: Callable[[Range], bool]) -> bool:
    """False only when it is certain: a condition may turn out either way."""
    if isinstance(requirement, Range):
        return exists(requirement)
    met = [can_be_met(operand, exists) for operand in requirement.wanted]
    if requirement.operator in ("if", "unless"):
        return len(met) == 1 or any(met)
    return any(met) if requirement.operator == "or" else all(met)


class Provided(Generic[T]):
    """Who provides what."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[tuple[str, T]]] = defaultdict(list)

    def add(self, provide: str, provider: T) -> None:
        self._by_name[provide.partition(" ")[0]].append((provide, provider))

    def providers(self, wanted: Range) -> list[T]:
        candidates = self._by_name.get(wanted.name, ())
        return [provider for provide, provider in candidates if Range(*provide.split()[:3]).overlaps(wanted)]
