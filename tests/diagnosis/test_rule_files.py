import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.diagnosis import diagnose, load_rules
from orchestrator.diagnosis.keywords import keywords
from orchestrator.diagnosis.rulebook import PACKAGED, read_checked
from orchestrator.model.errors import InputError

RULE = "[[rule]]\nname = 'tokens'\ncategory = 'license'\npatterns = ['out of (\\w+) tokens']\n"
LOG = b"a.c:1:1: error: first\nout of solver tokens\nmake: *** [all] Error 1\n"


def with_rules(folder, *texts):
    paths = [folder / f"site{number}.toml" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return diagnose(io.BytesIO(LOG), load_rules(paths))


def test_the_packaged_rules_pass_the_checks_of_a_sites():
    names = [rule.name for path in PACKAGED.glob("*.toml") for rule in read_checked(path)]
    assert len(names) == len(set(names))


@pytest.mark.parametrize("text", [RULE, "\ufeff" + RULE.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_a_sites_rule_wins(tmp_path, text):
    found = with_rules(tmp_path, text + "transient = true\nadvice = 'Wait.'\n")
    assert (found.category, found.transient, found.advice) == ("license", True, "Wait.")
    assert (found.failure_lines[0], found.failure_captures) == ("out of solver tokens", ("solver",))


def test_a_later_file_wins(tmp_path):
    assert (
        with_rules(tmp_path, RULE, RULE.replace("'tokens'", "'b'").replace("license", "lock")).category
        == "lock"
    )


def test_a_site_can_silence_a_line_or_a_packaged_rule(tmp_path):
    harmless = "[[rule]]\nname = 'a'\nrank = 'harmless'\npatterns = ['error: first']"
    assert with_rules(tmp_path, harmless).failure_lines[0] == "out of solver tokens"
    assert with_rules(tmp_path, "[[rule]]\nname = 'compiler-error'\npatterns = []").category == "unknown"


@pytest.mark.parametrize(
    ("text", "message", "fix"),
    [
        ("[[rule", "site0.toml", "TOML"),
        ("[[rules]]", "unknown key 'rules'", "[[rule]]"),
        ("[rule]", "not a list", "[[rule]]"),
        (RULE.replace("license", "licence"), "rule 'tokens'", "Did you mean license?"),
        (RULE.replace("patterns", "pattern"), "unknown key 'pattern'", "Did you mean patterns?"),
        (RULE.replace("name = 'tokens'\n", ""), "rule 1", "name"),
        (RULE + "rank = 'top'", "unknown rank", "cause"),
        (RULE + "transient = 'yes'", "transient", "[[rule]]"),
        (RULE + RULE, "twice", "own name"),
        (RULE.replace("+)", "+"), "rule 'tokens'", "regular expression"),
        (RULE.replace("tokens']", "tokens|.*']"), "no fixed text", "plain characters"),
    ],
)
def test_a_bad_file_is_refused_with_a_fix(tmp_path, text, message, fix):
    with pytest.raises(InputError) as refusal:
        with_rules(tmp_path, text)
    assert "site0.toml" in refusal.value.message
    assert message in refusal.value.message
    assert fix in refusal.value.fix


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"(?i)^Disk \d+ is FULL", [b" is full"]),
        (r"colou?r", [b"colo"]),
        (r"one|three", [b"one", b"three"]),
        (r"a (?:first|second)", [b"first", b"second"]),
        (r"(?:optional )?(?!forbidden)[a-z)]{1,20}end\.", [b"end."]),
        (r"\x41\x42\x43", []),
        (r"long|", []),
    ],
)
def test_keywords_are_in_every_match(pattern, expected):
    assert keywords(pattern) == expected


def test_the_scorer_holds_out_every_third_log(tmp_path):
    with (tmp_path / "labels.jsonl").open("w") as labels:
        for number, category in enumerate(["compile", "compile", "link"]):
            (tmp_path / f"a-{number}.log").write_bytes(LOG)
            label = {
                "file": f"a-{number}.log",
                "category": category,
                "transient": False,
                "evidence": ["first"],
            }
            print(json.dumps(label), file=labels)
    script = Path(__file__).parents[2] / "scripts/score-diagnosis"
    output = subprocess.check_output(
        [sys.executable, script, tmp_path, "--part=held-out", "--misses"], text=True
    )
    assert "a-2.log: wrong category" in output
    assert "1 logs (held-out) line 1 100% category 0 0%" in " ".join(output.split())
