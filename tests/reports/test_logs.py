import gzip
import tracemalloc

import pytest

from orchestrator.agent import echoes
from orchestrator.model.diagnosis import Diagnosis
from orchestrator.reports import sharing
from orchestrator.reports.logs import excerpt, secrets_in_logs
from orchestrator.reports.report import render
from tests.reports.test_redaction import PLACES, SECRET, redact
from tests.reports.views import MISSING_HEADER, attempt, build, logged, run

(ERROR,) = MISSING_HEADER.failure_lines
FORMATS = ["html", "markdown", "junit"]


def numbered(found):
    return dict(enumerate(found.text.split("\n"), found.first))


@pytest.mark.parametrize("place", [1, 3, 5242, 5243, 5244, 11_999, 12_000])
def test_the_lines_around_the_decisive_one_keep_their_numbers(tmp_path, place):
    lines = {number: f"line {number}".ljust(99) for number in range(1, 12_001)} | {place: f"[12s] {ERROR}"}
    found = excerpt(logged(tmp_path, "\n".join(lines.values()) + "\n"))
    assert found.decisive == place
    assert numbered(found) == {number: lines[number] for number in lines if -14 <= number - place <= 10}


@pytest.mark.parametrize("count", [1, 25, 26, 200_000])
@pytest.mark.parametrize("ending", ["", "\n"])
def test_without_that_line_the_end_is_shown(tmp_path, count, ending):
    found = excerpt(logged(tmp_path, "\n".join(map(str, range(1, count + 1))) + ending))
    assert found.decisive is None
    assert all(line == str(number) for number, line in numbered(found).items())
    assert max(numbered(found)) == count and len(numbered(found)) >= min(count, 25)


def test_the_decisive_line_is_found_in_another_log(tmp_path):
    failed = logged(tmp_path, f"ERROR: the command failed: echo '{ERROR}'\n")
    (tmp_path / "logs é").mkdir()
    (tmp_path / "logs é" / "full.log").write_bytes(f"\xff\r\n\x1b[31m{ERROR}\x1b[0m\r\n".encode("latin-1"))
    assert excerpt(failed) == ("full.log", 1, f"\ufffd\n{ERROR}", 2)


def test_logs_that_are_gone_empty_or_cut_short(tmp_path):
    assert excerpt(attempt(diagnosis=MISSING_HEADER)) is None
    failed = logged(tmp_path, "")
    assert excerpt(failed) is None
    (tmp_path / "builder-live.log.gz").write_bytes(gzip.compress(f"{ERROR}\n".encode())[:-8])
    assert excerpt(failed).text == ERROR


@pytest.mark.parametrize("place", [place for place in PLACES if "Cookie" not in place])
def test_the_quick_sieve_misses_no_place(tmp_path, place):
    failed = logged(tmp_path, f"start\n{place.format(SECRET)}\nend\n")
    assert redact(f"got {SECRET}", set().union(*secrets_in_logs(failed.directory))) == "got [redacted]"


@pytest.mark.parametrize("format", FORMATS)
def test_a_secret_dumped_far_away_reaches_no_part_of_a_report(tmp_path, format, monkeypatch):
    monkeypatch.setenv("OWN_TOKEN", "ownvalue77")
    text = f"denied {SECRET} ownvalue77 sibling55"
    found = Diagnosis("download", False, text, text, text, (text,), (text,), (text,))
    filler = "working\n" * 200_000
    failed = logged(tmp_path, f"export SITE_TOKEN={SECRET}\n{filler}{text}\n{filler}", found, retry=text)
    (tmp_path / "env.sh").write_text("export OTHER_PASSWORD=sibling55\n")
    recipes = ["https://me:inurl99@example.org/a.eb?token=inquery99"]
    report = render(run(build("a/1", failed, note=text), recipes=recipes, hosts={"gpu1": text}), format)
    assert "denied [redacted] [redacted] [redacted]" in report and "working" in report
    assert not any(each in report for each in (SECRET, "ownvalue77", "sibling55", "inurl99", "inquery99"))


def test_the_host_lists_only_the_secrets_that_were_printed(tmp_path):
    environment = {
        "A_TOKEN": "it's a\\b $x",
        "B_KEY": "first line\nsecond line",
        "C_PAT": "never",
        "HOME": "seen",
    }
    live = tmp_path / "live.log"
    live.write_text("." * ((1 << 20) - 3) + "it's a\\b $x seen")
    results = tmp_path / "results"
    results.mkdir()
    (results / "full.log").write_text("second line")
    echoes.record(str(live), str(results), environment)
    assert len((results / echoes.FILE_NAME).read_text().splitlines()) == 2
    found = Diagnosis("unknown", False, "got it's a\\b $x, second line, seen")
    assert sharing.shared_diagnosis(found, str(results)).summary == "got [redacted], [redacted], seen"


def test_a_long_line_is_redacted_before_it_is_clipped(tmp_path):
    lines = [f"{'x' * padding} {SECRET} {'y' * 600}" for padding in range(388, 400)]
    failed = logged(tmp_path, "\n".join([f"A_TOKEN={SECRET}", *lines]))
    report = render(run(build("a/1", failed)), "junit")
    assert SECRET[:3] not in report and "y" * 300 not in report


def test_more_secrets_than_are_held_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "_SECRETS_AT_ONCE", 1)
    builds = [
        build(
            f"b{n}/1", logged(tmp_path / str(n), f"A_TOKEN=hidden{n}\n{'.' * 9}\nsaw hidden0 hidden1 hidden2")
        )
        for n in range(3)
    ]
    assert "hidden" not in render(run(*builds), "junit")


def test_each_cause_gets_an_excerpt_first(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "EXCERPT_LIMIT", 2)
    other = Diagnosis("link", False, "Linking failed")
    causes = {"a": MISSING_HEADER, "b": MISSING_HEADER, "c": other}
    builds = [build(name, logged(tmp_path / name, f"log of {name}", found)) for name, found in causes.items()]
    assert [each.text for each in sharing.shared(run(*builds)).excerpts.values()] == ["log of a", "log of c"]


@pytest.mark.parametrize("megabytes", [40, pytest.param(3000, marks=pytest.mark.soak)])
@pytest.mark.parametrize("newline", ["\n", " "])
def test_a_huge_log_takes_constant_memory(tmp_path, megabytes, newline):
    failed = logged(tmp_path, f"A_TOKEN={SECRET}\n")
    member = gzip.compress(f"{'gcc -O2 -c file.c':99}{newline}".encode() * 10_000)
    with (tmp_path / "builder-live.log.gz").open("ab") as log:
        log.writelines([*[member] * megabytes, gzip.compress(f"\n{ERROR} {SECRET}\n".encode())])
    tracemalloc.start()
    try:
        report = render(run(build("a/1", failed)), "junit")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert f"{ERROR} [redacted]" in report
    assert peak < 12_000_000
