import itertools
import json
import subprocess

import pytest

from orchestrator.builders.rpm.requirements import Range, can_be_met, parse, ranges

VERSIONS = "1 01 1.0 1_0 1.10 1.9 1a 1.a 1~rc1 1~~ 1^git 1^ 1~rc1^2 2 a 0:1 1:0.5 1-1 1-2 1-1.el9 1-1~b 1.0-1"
ASK_RPM = """
import json, rpm, sys
ds = lambda op, version: rpm.ds(("x", op, version), "requires")
print(json.dumps([bool(ds(*a).Compare(ds(*b))) for a, b in json.load(sys.stdin)]))
"""


def test_ranges_overlap_exactly_when_rpm_says_so():
    sides = list(itertools.product(["<", "<=", "=", ">=", ">"], VERSIONS.split()))
    pairs = list(itertools.product(sides, sides))
    answer = subprocess.check_output(["/usr/bin/python3", "-c", ASK_RPM], input=json.dumps(pairs).encode())
    wrong = [
        (a, b)
        for (a, b), expected in zip(pairs, json.loads(answer), strict=True)
        if Range("x", *a).overlaps(Range("x", *b)) != expected
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("libc.so.6(GLIBC_2.34)(64bit)", ["libc.so.6(GLIBC_2.34)(64bit)"]),
        ("(a)", ["a"]),
        ("(pkgconfig(a) >= 1 or (b(x86-64) and c()))", ["pkgconfig(a)", "b(x86-64)", "c()"]),
        ("((a < 2 or a > 2) with a >= 1)", ["a", "a", "a"]),
        ("(a if condition else b)", ["a", "b"]),
        ("( a without b )", ["a"]),
    ],
)
def test_what_a_requirement_can_bring_in(text, names):
    assert [wanted.name for wanted in ranges(parse(text))] == names


@pytest.mark.parametrize(
    ("text", "possible"),
    [
        ("(no or yes)", True),
        ("(no and yes)", False),
        ("(no if yes)", True),
        ("(no if yes else no)", False),
        ("(yes without no)", True),
    ],
)
def test_a_requirement_is_hopeless_only_when_that_is_certain(text, possible):
    assert can_be_met(parse(text), lambda wanted: wanted.name == "yes") is possible
