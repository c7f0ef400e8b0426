"""Loads and checks rule files, and finds the rule that fits a line."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import msgspec
from ahocorasick_rs import BytesAhoCorasick

from orchestrator.diagnosis.keywords import SHORTEST, keywords
from orchestrator.diagnosis.landmarks import LANDMARK_KEYWORDS
from orchestrator.diagnosis.rule import Hit, Rank, Rule, apply, compiled
from orchestrator.diagnosis.scan import Line, Scanner
from orchestrator.model.diagnosis import Category
from orchestrator.model.errors import InputError, nearest

PACKAGED = Path(__file__).parent / "rules"

_EXAMPLE = "A rule is a [[rule]] table with a name, a category and patterns = ['regular expression']."

_REMEMBERED_LINE_SHAPES = 1024
# These hold a keyword, and are on most compiler command lines. Only a site's rule could want them read.
_COMPILER_WORDS = (
    b"g++ ",
    b"c++ ",
    b"werror",
    b"wno-error",
    b"wfatal-errors",
    b"ferror-limit",
    b"fmax-errors",
)


class Rules:
    """A site's rules in the order given, then the packaged ones from the highest rank down."""

    def __init__(self, site: Sequence[Rule], packaged: Sequence[Rule]) -> None:
        ordered = [*site, *sorted(packaged, key=lambda rule: -Rank[rule.rank.upper()])]
        self._patterns = [
            (rule, pattern, precedence)
            for precedence, rule in enumerate(ordered, start=-len(site))
            for pattern in rule.patterns
        ]
        by_keyword: defaultdict[bytes, list[int]] = defaultdict(list)
        for index, (_, pattern, _) in enumerate(self._patterns):
            for keyword in keywords(pattern):
                by_keyword[keyword].append(index)
        self._patterns_of_keyword = list(by_keyword.values())
        self._keywords = BytesAhoCorasick(list(by_keyword))
        # A harmless line matters only when another rule would match it, so nothing searches for one.
        wanted = [
            keyword
            for keyword, indexes in by_keyword.items()
            if any(self._patterns[index][0].rank != "harmless" for index in indexes)
        ]
        self.scanner = Scanner([*wanted, *LANDMARK_KEYWORDS], () if site else _COMPILER_WORDS)
        self._candidates = lru_cache(_REMEMBERED_LINE_SHAPES)(self._patterns_with)

    def match(self, line: Line) -> Hit | None:
        found = self._keywords.find_matches_as_indexes(line.text.encode().lower(), overlapping=True)
        for expression, rule, precedence in self._candidates(frozenset([each[0] for each in found])):
            if (match := expression.search(line.text)) and (hit := apply(rule, match, precedence, line)):
                return hit
        return None

    def _patterns_with(self, present: frozenset[int]) -> list[tuple[re.Pattern[str], Rule, int]]:
        indexes = sorted({index for keyword in present for index in self._patterns_of_keyword[keyword]})
        chosen = (self._patterns[index] for index in indexes)
        return [(compiled(pattern), rule, precedence) for rule, pattern, precedence in chosen]


def load_rules(site_files: Sequence[Path] = ()) -> Rules:
    """A later file wins over an earlier one, and a rule replaces any other of the same name."""
    site: dict[str, Rule] = {}
    for path in reversed(site_files):
        for rule in read_checked(path):
            site.setdefault(rule.name, rule)
    packaged = [
        rule
        for path in sorted(PACKAGED.glob("*.toml"))
        for rule in msgspec.convert(_tables(path), list[Rule])
        if rule.name not in site
    ]
    return Rules(list(site.values()), packaged)


def read_checked(path: Path) -> list[Rule]:
    rules: dict[str, Rule] = {}
    for number, table in enumerate(_tables(path), start=1):
        where = f"{path}: rule {table.get('name', number)!r}"
        rule = _checked(table, where)
        if rule.name in rules:
            raise InputError(f"{where} is defined twice", "Give each rule its own name.")
        rules[rule.name] = rule
    return list(rules.values())


def _tables(path: Path) -> list[dict[str, Any]]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}", "Correct the path in diagnosis_rules.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text", "Save the file as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        fix = "Correct the TOML. Put patterns in 'single quotes', where a backslash needs no escape."
        raise InputError(f"{path}: {error}", fix) from error
    tables = document.pop("rule", [])
    if document:
        raise InputError(f"{path}: unknown key {next(iter(document))!r}", _EXAMPLE)
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: 'rule' is not a list of tables", _EXAMPLE)
    return tables


def _checked(table: dict[str, Any], where: str) -> Rule:
    for key in table:
        _check_choice(where, "key", key, Rule.__struct_fields__)
    if "category" in table:
        _check_choice(where, "category", str(table["category"]), _failure_categories())
    try:
        rule = msgspec.convert(table, Rule)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {error}", _EXAMPLE) from error
    _check_choice(where, "rank", rule.rank, [rank.name.lower() for rank in Rank])
    for category in rule.category_in.values():
        _check_choice(where, "category", category, _failure_categories())
    for pattern in (*rule.patterns, rule.unless, rule.preceded_by, rule.followed_by, rule.split):
        try:
            compiled(pattern)
        except (re.error, OverflowError) as error:
            fix = "Correct the regular expression; a literal ( [ * + or ? needs a backslash."
            raise InputError(f"{where}: '{pattern}': {error}", fix) from error
    for pattern in rule.patterns:
        if compiled(pattern).flags & re.VERBOSE or not keywords(pattern):
            fix = f"Give each alternative {SHORTEST} or more plain characters in a row, and do not use (?x)."
            raise InputError(f"{where}: '{pattern}' has no fixed text to search for", fix)
    return rule


def _failure_categories() -> list[str]:
    return [category for category in get_args(Category) if category != "none"]


def _check_choice(where: str, what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        fix = nearest(value, choices) or f"Use one of: {', '.join(choices)}."
        raise InputError(f"{where}: unknown {what} {value!r}", fix)
