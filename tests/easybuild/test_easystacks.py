import random

import pytest

from orchestrator.builders.easybuild import easystack
from orchestrator.model.errors import InputError
from tests.easybuild.support import log_of

STACK = """\
easybuild_version: 5.1
easyconfigs:
  - zlib-1.3
  - größe-1.10.eb:
      options: &shared
        try-software-version: 1.10
        cuda_compute_capabilities: [8.0, 9.0]
        trace: False
        debug:
  - other-1.eb:
      options:
        <<: *shared
        trace: 'no'
        try-amend: [a=1, b=2]
"""
SHARED = ("--cuda-compute-capabilities=8.0,9.0", "--debug")
ENTRIES = [
    ("zlib-1.3.eb", ()),
    ("größe-1.10.eb", (*SHARED, "--disable-trace", "--try-software-version=1.10")),
    (
        "other-1.eb",
        (*SHARED, "--trace=no", "--try-amend=a=1", "--try-amend=b=2", "--try-software-version=1.10"),
    ),
]


def read(tmp_path, data):
    path = tmp_path / "my stack.yml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return easystack.read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_it_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    assert read(tmp_path, STACK.replace("\n", line_end).encode(encoding)) == ENTRIES


def laughs():
    levels = "".join(f"l{n}: &l{n} {{<<: [*l{n - 1}, *l{n - 1}, *l{n - 1}]}}\n" for n in range(1, 19))
    return f"l0: &l0 {{debug: yes}}\n{levels}easyconfigs:\n- a: {{options: *l18}}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "`easyconfigs` is missing"),
        ("easyconfig:\n- a", "Did you mean that by `easyconfig`"),
        ("easyconfigs: a.eb", "line 1: `easyconfigs` must be a list"),
        ("easyconfigs:\n- a.eb:\n  options: {debug: yes}", "line 2: an entry must name one recipe"),
        ("easyconfigs:\n- a.eb:\n    option: {debug: yes}", "Did you mean options"),
        ("easyconfigs:\n- a.eb:\n    options: {debug: {a: b}}", "`debug` of a.eb must be plain text"),
        ("easyconfigs:\n- a\neasyconfigs:\n- b", "line 3: `easyconfigs` is there twice"),
        ("easyconfigs:\n\t- a", "line 2: this is not valid YAML"),
        (b"\x00\xff\xfe", "not text"),
        pytest.param("[" * 50 + "]" * 50, "nested more than 20 deep", id="deep"),
        pytest.param("#" * (5 << 20), "larger than 4 MiB", id="large"),
        pytest.param(laughs(), "more than 1000 keys", id="aliases"),
    ],
)
def test_an_error_names_the_file_and_the_place(tmp_path, text, said):
    with pytest.raises(InputError) as error:
        read(tmp_path, text)
    assert said in error.value.message and "my stack.yml" in error.value.message


def test_damage_gives_entries_or_a_message(tmp_path):
    chance, refused = random.Random(1), 0
    for _ in range(400):
        data = bytearray(STACK.encode())
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.choice(b"-:[]{}&*!|>'\"\n \0\xff#")
        try:
            assert all(name.endswith(".eb") for name, _ in read(tmp_path, bytes(data)))
        except InputError:
            refused += 1
    assert 0 < refused < 400


def stack(lab, left, right):
    lab.recipe("base")
    lab.recipe("left", ["base"])
    lab.recipe("right", ["base"])
    path = lab.recipes / "stack.yaml"
    path.write_text(
        f"easyconfigs:\n- left-1:\n    options: {{{left}}}\n- right-1.eb:\n    options: {{{right}}}\n"
    )
    return path


def test_entries_share_a_dependency_and_keep_their_own_options(lab):
    builds = lab.builds("submit", stack(lab, "parallel: 1", "hidden: true, skip-test-step: true"))
    assert {name: len(build["attempts"]) for name, build in builds.items()} == {
        "base/1": 1,
        "left/1": 1,
        "right/.1": 1,
    }
    assert "testing [skipped]" in log_of(builds["right/.1"])
    assert "testing [skipped]" not in log_of(builds["base/1"]) + log_of(builds["left/1"])
    assert "--parallel=1" in log_of(builds["left/1"])


def test_options_that_conflict_on_a_shared_dependency(lab):
    said = lab.run("plan", stack(lab, "optarch: GENERIC", "optarch: -march=znver3"), status=2).stderr
    assert all(part in said for part in ("base/1", "left-1.eb", "right-1.eb", "GENERIC", "znver3"))


def test_a_folder_holds_recipes_and_easystacks(lab):
    stack(lab, "debug: true", "")
    (lab.recipes / "ci.yml").write_text("jobs: []\n")
    assert set(lab.builds("plan", lab.recipes)) == {"base/1", "left/1", "right/1"}
