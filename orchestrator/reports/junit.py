"""JUnit XML for CI: a suite for each target, and a case for each build."""

from collections import Counter
from datetime import UTC
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orchestrator.model.units import duration_text
from orchestrator.model.views import AttemptView, BuildView
from orchestrator.reports.sharing import has_failed
from orchestrator.reports.summary import Summary, diagnosis_of, outcome, where
from orchestrator.reports.templating import printable


def write(summary: Summary) -> str:
    root = Element("testsuites", name=f"orchestrator {summary.run.run}", time=f"{summary.elapsed:.3f}")
    started = f"{summary.run.started.astimezone(UTC):%Y-%m-%dT%H:%M:%S}"
    for target, numbers in summary.targets.items():
        seconds = summary.total_seconds(numbers)
        suite = SubElement(root, "testsuite", name=target, timestamp=started, time=f"{seconds:.3f}")
        suite.extend(_case(summary, number) for number in numbers)
        suite.attrib |= _counts(suite)
    root.attrib |= _counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{printable(tostring(root, encoding="unicode"))}\n'


def _counts(parent: Element) -> dict[str, str]:
    tags = Counter(element.tag for element in parent.iter())
    names = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    return {name: str(tags[tag]) for name, tag in names.items()}


def _case(summary: Summary, number: int) -> Element:
    build = summary.builds[number]
    case = Element("testcase", classname=build.target, name=build.name, time=f"{summary.seconds[number]:.3f}")
    status = ": ".join(filter(None, (build.state, build.note)))
    if build.state == "failed":
        found = diagnosis_of(build)
        if build.triage == "UNSTABLE":  # it does not fail the run, so it must not fail the pipeline
            result = SubElement(case, "skipped", message=f"UNSTABLE: {found.summary}")
        else:
            result = SubElement(case, "failure", message=found.summary, type=found.category)
        result.text = _explanation(summary, build)
    elif build.state == "blocked":
        SubElement(case, "skipped", message=status)
    elif build.state != "succeeded":  # with no verdict, the pipeline must not pass
        SubElement(case, "error", message=status, type=build.state)
    if any(map(has_failed, build.attempts)):
        SubElement(case, "system-out").text = "\n".join(_history(summary, each) for each in build.attempts)
    return case


def _explanation(summary: Summary, build: BuildView) -> str:
    found = diagnosis_of(build)
    facts = {"Triage": build.triage, "Step": found.step, "Note": build.note, "Advice": found.advice}
    parts = [
        "\n".join([found.summary, *found.failure_lines]),
        "\n".join(f"{name}: {value}" for name, value in facts.items() if value),
        "\n".join(f"$ {command}" for command in found.failure_context),
    ]
    if build.attempts and (excerpt := summary.excerpt(build.attempts[-1])):
        parts.append(f"{excerpt.file}, from line {excerpt.first}:\n{excerpt.text}")
    return "\n\n".join(filter(None, parts))


def _history(summary: Summary, attempt: AttemptView) -> str:
    took = duration_text(summary.attempt_seconds(attempt))
    line = f"Attempt {attempt.number} on {where(attempt)}, {took}: {outcome(attempt)}"
    cause = attempt.diagnosis.summary if attempt.diagnosis else ""
    return "; ".join(filter(None, (line, cause, attempt.retry)))
