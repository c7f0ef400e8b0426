import re
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from orchestrator.model.diagnosis import Diagnosis
from orchestrator.reports.report import render
from orchestrator.reports.summary import Summary
from orchestrator.reports.timeline import timeline
from tests.reports.views import MISSING_HEADER, attempt, awkward_run, big_run, build, logged, mixed_run, run


def as_html(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def test_failures_are_grouped_only_by_a_specific_cause():
    vague = Diagnosis("compile", False, "Compilation failed")
    summary = Summary(
        run(
            build("a", attempt(diagnosis=vague)),
            build("b", attempt(diagnosis=vague)),
            build("c", attempt(diagnosis=MISSING_HEADER)),
            build("c", attempt(diagnosis=MISSING_HEADER), target="cpu"),
            build("d", state="blocked", needs=["b", "c"]),
            build("e", state="blocked", needs=["d", "c"]),
        )
    )
    assert [(each.builds, each.blocks) for each in summary.failures] == [([2, 3], 2), ([1], 2), ([0], 0)]


def test_the_critical_path_counts_every_attempt_and_no_time_in_a_queue():
    summary = Summary(
        run(
            build("base", attempt(0, 10)),
            build("queued", attempt(10, 900, job="7", elapsed=50), needs=["base"]),
            build("retried", attempt(10, 50, MISSING_HEADER), attempt(50, 90), needs=["base"]),
            build("top", state="waiting", needs=["queued", "retried"]),
        )
    )
    assert summary.critical_paths == {"gpu": [0, 2]}


def test_an_attempt_of_a_live_run_lasts_until_now():
    since = attempt(end=None, started=datetime.now(UTC) - timedelta(hours=5))
    assert Summary(run(build("a", since, state="running"), state="running")).seconds[0] >= 5 * 3600


def test_the_timeline_packs_lanes_and_cuts_out_a_long_pause():
    laid = timeline(
        Summary(
            run(
                build("a", attempt(0, 10)),
                build("b", attempt(5, 20, job="7", elapsed=4)),
                build("c", attempt(10, 15)),
                build("d", attempt(7220, 7230)),
            )
        )
    )
    bars = [(bar.lane, bar.start, bar.length, bar.queued) for bar in laid.hosts["gpu1"]]
    assert bars == [(0, 0, 10, 0), (1, 5, 15, 11), (0, 10, 5, 0), (0, 20, 10, 0)]
    assert (laid.length, laid.pauses) == (30, [(20, "2h00m")])


def test_markdown_groups_by_cause(tmp_path):
    report = render(mixed_run(tmp_path), "markdown")
    assert report.startswith("## ⏳ Unfinished: 2 of 8 builds succeeded\n")
    assert re.findall("^### (.*)", report, re.MULTILINE) == [MISSING_HEADER.summary]
    assert "- `left/1` for `gpu`: **FAILED**" in report and "- `right/1` for `gpu`: **FLAKY**" in report
    for text in ("It blocks 1 build.", "compiling 49", "later attempt: `big/1`", "`gpu3`: did not answer"):
        assert text in report
    assert as_html(report).count("<table>") == 5


@pytest.mark.parametrize("shared_cause", [False, True])
def test_markdown_fits_a_comment(tmp_path, shared_cause):
    failed = logged(tmp_path, ("é" * 500 + "\n") * 30)
    many = run(*(build(f"b{n}/1", failed) for n in range(3000))) if shared_cause else big_run(12_000)
    report = render(many, "markdown")
    assert len(report.encode()) <= 65_536
    assert ("2,990 more with the same cause" if shared_cause else "not listed here") in report
    assert report.count("<details>") == report.count("</details>")


def test_text_stays_text_in_markdown(tmp_path):
    page = as_html(render(awkward_run(tmp_path), "markdown"))
    ours = "h2 h3 ul li p strong code pre details summary table thead tbody tr th td"
    assert set(re.findall(r"<(\w+)", page)) <= set(ours.split())
    assert page.count("<h3>") == 1 and page.count("</details>") == page.count("<details>") == 2
    assert page.count("<td") == 3
    outside_code = re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL)
    assert not re.search(r"@|#\d|https?:|www\.|\x1b", outside_code)


def test_junit(tmp_path):
    root = ElementTree.fromstring(render(mixed_run(tmp_path), "junit"))
    counts = ["tests", "failures", "errors", "skipped"]
    assert [root.get(name) for name in counts] == ["8", "2", "3", "1"]
    assert {suite.get("name"): [suite.get(name) for name in counts] for suite in root} == {
        "gpu": ["6", "2", "1", "1"],
        "cpu": ["2", "0", "2", "0"],
    }
    cases = {case.get("name"): case for case in root[0]}
    failure = cases["right/1"].find("failure")
    assert failure.attrib == {"message": MISSING_HEADER.summary, "type": "missing-dependency"}
    assert all(text in failure.text for text in ("Triage: FLAKY", "$ make -j 8", "compiling 49"))
    assert [child.tag for child in cases["big/1"]] == ["system-out"]
    assert "with 4 cores" in cases["big/1"][0].text and cases["big/1"].get("time") == "300.000"


def test_an_unstable_build_does_not_fail_junit():
    unstable = run(build("a", attempt(diagnosis=MISSING_HEADER), triage="UNSTABLE"), state="succeeded")
    root = ElementTree.fromstring(render(unstable, "junit"))
    assert (root.get("failures"), root.get("errors"), root.get("skipped")) == ("0", "0", "1")


def test_text_stays_text_in_junit(tmp_path):
    root = ElementTree.fromstring(render(awkward_run(tmp_path), "junit").encode())
    assert len(list(root.iter())) == 7
    assert "</script><img src=x" in root.find(".//failure").text


@pytest.mark.parametrize("format", ["html", "markdown", "junit"])
def test_runs_with_little_in_them(format):
    assert "20270102-100000" in render(run(state="succeeded"), format)
    report = render(run(build("foo", state="failed"), build("bar", state="succeeded")), format)
    assert "no diagnosis" in report


@pytest.mark.parametrize("format", ["html", "markdown", "junit"])
def test_our_own_words_suit_rpm_builds_too(tmp_path, format):
    assert not re.search(r"(?i)easybuild|easyconfig|module|toolchain", render(mixed_run(tmp_path), format))
