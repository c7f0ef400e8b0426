"""Turns what was read in an attempt's logs into one diagnosis."""

import re
from collections.abc import Sequence

from orchestrator.diagnosis.categories import STANDARDS, known
from orchestrator.diagnosis.reading import Builder, Reading
from orchestrator.diagnosis.rule import Hit, Rank, Rule
from orchestrator.model.diagnosis import Category, Diagnosis

_SUMMARY_CAPTURES = 3

_STEP_CATEGORIES: dict[str, Category] = {
    "source": "recipe",
    "extract": "recipe",
    "patch": "patch",
    "prepare": "recipe",
    "configure": "configure",
    "build": "compile",
    "test": "test",
    "testcases": "test",
    "sanitycheck": "sanity-check",
    "package": "packaging",
    "%prep": "recipe",
    "%generate_buildrequires": "recipe",
    "%conf": "configure",
    "%build": "compile",
    "%install": "packaging",
    "%check": "test",
    "%files": "packaging",
    "%doc": "packaging",
    "%license": "packaging",
}
# Where a step does several kinds of work, its last command says more than its name.
_MIXED_STEPS = ("", "fetch", "extensions", "install", "%build")
_COMMAND_CATEGORIES: tuple[tuple[str, Category], ...] = (
    (r"\b(?:ctest|pytest|(?:g?make|ninja|cargo|meson|go)\b[^&;]* (?:test|check))(?:\s|$)", "test"),
    (r"\b(?:fpm|rpmbuild)\b", "packaging"),
    (r"/configure\b|\bcmake3? (?!--build|--install)|\bmeson setup|\bautoreconf|autogen\.sh", "configure"),
    (
        r"\b(?:Makefile\.PL|Build\.PL|qmake\S*|(?:Setup|waf) configure|bootstrap(?:\.sh)?)(?:\s|$)",
        "configure",
    ),
    (r"\b(?:go (?:build|install)|x?mvn|ant|gradlew?|scons|npm|yarn|gem (?:build|install))\s", "compile"),
    (r"\b(?:g?make|ninja|g?cc|g\+\+|gfortran|cmake --build|cargo|bazel)(?:\s|$)", "compile"),
    (r"\b(?:pip3? (?:install|wheel)|-m build|setup\.py|R CMD INSTALL)\s", "compile"),
    (r"^(?:git clone|curl|wget)\s", "download"),
)


def explain(readings: Sequence[Reading], *, failed: bool) -> Diagnosis:
    if not failed and not any(reading.shows_failure for reading in readings):
        return known("none", STANDARDS["none"].summary)
    best = max(readings, key=_weight, default=None)
    if not best or not best.decisive:
        step = best.step.name if best else ""
        summary = "The build failed, and its log does not say why"
        return Diagnosis("unknown", False, summary, "Check whether something killed the build.", step)
    by_trust = [best, *readings]
    step = next((each.step.name for each in by_trust if each.step.name), "")
    commands = next((tuple(each.step.commands) for each in by_trust if each.step.commands), ())
    builder = next((each.builder for each in by_trust if each.builder), best.builder)

    hit = best.decisive
    category = _category(hit, step, commands, is_failure=best.shows_failure)
    standard = STANDARDS[category]
    # A rule's words are about its own category, and may mislead under the one that the step imposed.
    rule = hit.rule if hit.rule.category in (None, category) or step in hit.rule.category_in else Rule("", ())
    captures = _captures(hit, best, category)
    transient = standard.transient if rule.transient is None else rule.transient
    lines = [*hit.lines, *best.evidence.support(hit)]
    advice = _advice(rule, builder) or standard.advice
    if rule.name == "easybuild-download" and (reason := best.step.downloads.reason(" ".join(captures))):
        lines.insert(1, reason.line)
        transient = reason.transient
        advice = standard.advice if transient else advice
    return Diagnosis(
        category=category,
        transient=transient,
        summary=_summary(rule.summary or standard.summary, captures),
        advice=advice,
        step=step,
        failure_lines=tuple(dict.fromkeys(filter(None, lines)))[:3],
        failure_captures=captures,
        failure_context=commands,
    )


def _weight(reading: Reading) -> tuple[bool, int, bool]:
    """Of equals the first log wins, so the fullest should come first."""
    hit = reading.decisive
    if not hit:
        return reading.shows_failure, 0, False
    has_verdict = reading.step.verdict is not None
    rank = hit.rank if hit.rank >= Rank.OVERRIDING else min(hit.rank, Rank.SYMPTOM)
    return reading.shows_failure, max(rank, Rank.SYMPTOM) if has_verdict else rank, hit.precedence < 0


def _category(hit: Hit, step: str, commands: tuple[str, ...], *, is_failure: bool) -> Category:
    rule = hit.rule
    if step in rule.category_in:
        return rule.category_in[step]
    if not is_failure:
        return "unknown"
    is_imposed = step == "sanitycheck" and hit.rank < Rank.OVERRIDING and rule.category != "permission"
    if rule.category and not is_imposed:
        return rule.category
    if commands and step in _MIXED_STEPS:
        for pattern, category in _COMMAND_CATEGORIES:
            if re.search(pattern, commands[-1]):
                return category
    return _STEP_CATEGORIES.get(step, "unknown")


def _captures(hit: Hit, reading: Reading, category: Category) -> tuple[str, ...]:
    captures = set(hit.captures)
    if hit.rule.collect:
        captures |= reading.evidence.collected(hit.rule.category)
    if not captures and category in ("test", "sanity-check"):
        # EasyBuild's verdict may only count the failures that the command's output names.
        captures |= (reading.step.failed_output or reading.evidence).collected(category)
        captures |= reading.evidence.collected(category)
    return tuple(sorted(captures))


def _advice(rule: Rule, builder: Builder) -> str:
    return {"easybuild": rule.easybuild_advice, "rpm": rule.rpm_advice, "": ""}[builder] or rule.advice


def _summary(text: str, captures: tuple[str, ...]) -> str:
    if not captures:
        return text
    more = len(captures) - _SUMMARY_CAPTURES
    return f"{text}: {', '.join(captures[:_SUMMARY_CAPTURES])}" + (f" and {more} more" if more > 0 else "")
