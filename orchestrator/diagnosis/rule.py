"""One rule as it is written in TOML, and what it makes of a line."""

import re
from enum import IntEnum
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct

from orchestrator.diagnosis.scan import Line
from orchestrator.model.diagnosis import Category

_CONTEXT_LINES = 8
_CAPTURE_CHARACTERS = 200

# What differs between two runs of the same failure.
_VOLATILE = re.compile(
    r"""(?<![\w.+)/:-])(?:\.\.?)?/(?:[^\s/'"`:,()]+/+)+   # the folders of a path
      | \b0x[0-9a-f]{6,}\b
      | \b(?:cc\w{6}(?=\.)|tmp(?!l)\w{8}\b|rpm-tmp\.\w+|tmpxft_[\w-]+)
      | \ ?\((?:took\ |at\ \S+\.py:).*""",
    re.VERBOSE,
)


class Rank(IntEnum):
    """Of the rules that match one line, the highest applies. `Evidence` weighs lines against each other."""

    VAGUE = 1
    GENERIC = 2
    NOTICE = 3
    EXIT = 4
    SYMPTOM = 5
    RECOVERY = 6
    CAUSE = 7
    TEST = 8
    ROOT = 9
    OVERRIDING = 10
    ENDING = 11
    HARMLESS = 12


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    patterns: tuple[str, ...]
    category: Category | None = None  # left out, the step or the command decides
    category_in: dict[str, Category] = {}
    rank: str = "overriding"
    transient: bool | None = None
    summary: str = ""
    advice: str = ""
    easybuild_advice: str = ""
    rpm_advice: str = ""
    unless: str = ""
    preceded_by: str = ""
    followed_by: str = ""
    quote: Literal["match", "next"] = "match"
    split: str = ""
    collect: bool = False
    verbatim: bool = False


class Hit(NamedTuple):
    rule: Rule
    rank: Rank
    precedence: int  # negative for a site's rules; the lowest wins
    offset: int
    lines: tuple[str, ...]
    captures: tuple[str, ...]


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, since a log needs few of the several hundred."""
    return re.compile(pattern, re.MULTILINE)


def apply(rule: Rule, match: re.Match[str], precedence: int, line: Line) -> Hit | None:
    quoted, parts = line, match.groups()
    lines: tuple[str, ...] = (line.quote(match.start()),)
    if rule.quote == "next" and (message := _message_below(line)):
        quoted = message
        lines = (quoted.quote(), *lines)
        if rule.category:
            # A line that ends in a colon only introduces what is specific.
            details = quoted.after(1) if quoted.text.endswith(":") else []
            parts = (*parts, " ".join(each.text for each in (quoted, *details)))
    if rule.unless and compiled(rule.unless).search(quoted.text):
        return None
    if rule.preceded_by:
        earlier = _search(rule.preceded_by, line.before(_CONTEXT_LINES)[::-1])
        if not earlier:
            return None
        parts = (*earlier[-1].groups(), *parts)
    if rule.followed_by:
        later = _search(rule.followed_by, line.after(_CONTEXT_LINES))
        if not later:
            return None
        parts = (*later[0].groups(), *parts)
    captures = _captures(rule, ": ".join(part.strip() for part in parts if part))
    return Hit(rule, Rank[rule.rank.upper()], precedence, quoted.offset, lines, captures)


def _message_below(heading: Line) -> Line | None:
    """Rows of stars or dashes are passed over."""
    return next((line for line in heading.after(3) if any(map(str.isalnum, line.text))), None)


def _search(pattern: str, lines: list[Line]) -> list[re.Match[str]]:
    return list(compiled(pattern).finditer("\n".join(line.text for line in lines)))


def _captures(rule: Rule, text: str) -> tuple[str, ...]:
    if not rule.verbatim:
        text = _VOLATILE.sub("", text)
    items = compiled(rule.split).split(text) if rule.split else [text]
    return tuple(item.strip()[:_CAPTURE_CHARACTERS] for item in items if item and item.strip())
