"""Runs and plans made to order."""

import gzip
import random
from datetime import UTC, datetime, timedelta

from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.views import AttemptView, BuildView, PlannedBuild, PlanView, RunView

START = datetime(2027, 1, 2, 10, tzinfo=UTC)
MISSING_HEADER = Diagnosis(
    "missing-dependency",
    False,
    "A header is missing: zlib.h",
    "Add it to the recipe's `dependencies`.",
    "build",
    ("io.c:3:10: fatal error: zlib.h: No such file or directory",),
    ("zlib.h",),
    ("make -j 8",),
)


def attempt(start=0, end=60, diagnosis=None, **changes):
    values = {
        "number": 1,
        "host": "gpu1",
        "started": START + timedelta(seconds=start),
        "ended": None if end is None else START + timedelta(seconds=end),
        "exit_code": None if end is None else int(diagnosis is not None),
        "success": end is not None and diagnosis is None,
        "directory": "/nonexistent",
        "log": "builder-live.log",
        "diagnosis": diagnosis,
        "cores": 8,
        "memory": 1 << 34,
        "gpus": 0,
    }
    return AttemptView(**dict.fromkeys(AttemptView.__struct_fields__) | values | changes)


def logged(folder, text, diagnosis=MISSING_HEADER, **changes):
    """A failed attempt, with its gzipped log."""
    folder.mkdir(parents=True, exist_ok=True)
    content = text.encode() if isinstance(text, str) else text
    (folder / "builder-live.log.gz").write_bytes(gzip.compress(content, 1))
    return attempt(diagnosis=diagnosis, directory=str(folder), **changes)


def build(name, *attempts, state=None, needs=(), target="gpu", triage=None, note=""):
    state = state or ("succeeded" if attempts[-1].success else "failed")
    triage = triage or ("FAILED" if state == "failed" else None)
    return BuildView(name, target, state, tuple(needs), triage, note, attempts)


def run(*builds, state="failed", recipes=("/home/me/stack.yml",), hosts=None):
    updated = max((each.ended or each.started for b in builds for each in b.attempts), default=START)
    return RunView("20270102-100000", state, START, updated, recipes, builds, hosts or {})


def mixed_run(folder):
    """Every state, two targets, a retry, and two failures with one cause."""
    log = "\n".join([*(f"compiling {n}" for n in range(50)), *MISSING_HEADER.failure_lines, "make: Error 1"])
    killed = Diagnosis("out-of-memory", True, "The compiler was killed")
    return run(
        build("base/1", attempt(0, 100)),
        build("left/1", logged(folder / "left", log, start=100, end=130), needs=["base/1"]),
        build("right/1", logged(folder / "right", log, start=100, end=120), needs=["base/1"], triage="FLAKY"),
        build(
            "big/1",
            attempt(100, 150, killed, retry="with 4 cores"),
            attempt(150, 400, number=2, host="gpu2"),
            needs=["base/1"],
        ),
        build("top/1", state="blocked", needs=["left/1", "right/1", "base/1"], note="left/1 failed"),
        build("dropped/1", state="canceled"),
        build("base/1", attempt(5, None), state="running", target="cpu", note="configuring"),
        build("left/1", state="waiting", needs=["base/1"], target="cpu"),
        state="unfinished",
        hosts={"gpu3": "did not answer"},
    )


def random_needs(count, seed=0):
    rng = random.Random(seed)
    names = [f"tool{number}/1.{number % 7}-GCCcore-12.3.0" for number in range(count)]
    return {
        name: sorted({names[int(number * rng.random() ** 2)] for _ in range(min(number, 4))})
        for number, name in enumerate(names)
    }


def big_run(count):
    """One build in ten fails, each for a cause of its own."""
    builds = []
    for number, (name, needs) in enumerate(random_needs(count).items()):
        found = Diagnosis(
            "compile", False, f"Compilation failed: f{number}.c", "Patch it.", "build", ("error",)
        )
        tried = attempt(number, number + 30, found if number % 10 == 9 else None)
        builds.append(build(name, tried, needs=needs))
    return run(*builds)


def planned(name, needs=(), uses=(), target="gpu", critical=False, requested=False, rebuild=False):
    return PlannedBuild(name, target, "", tuple(needs), tuple(uses), requested, rebuild, critical)


def plan(*builds, installed=()):
    return PlanView(builds, tuple(installed), (), (), {}, ())


AWKWARD = (
    '</script><img src=x onerror="window.ran=1"> <!-- ]]> ``` ```` `a` \\| | [link](https://example.org) '
    "*b* _c_ ~~d~~ @someone #12 www.example.org &amp; \x1b\x00\udcff\n</details>\n### heading\n```\n{{ 1 }}"
)


def awkward_run(folder):
    """Markup in every field that a recipe, a log or a host can fill."""
    text = AWKWARD
    found = Diagnosis("compile", False, text, text, text, (text,), (text,), (text,))
    failed = logged(folder, text.encode(errors="replace"), found, host=text, retry=text, job=text, node=text)
    return run(
        build(text, failed, target=text, note=text),
        build(f"top {text}", state="blocked", needs=[text], target=text, note=text),
        recipes=[text],
        hosts={text: text},
    )
