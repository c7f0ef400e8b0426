import pytest
from msgspec.structs import replace

from orchestrator.builders.easybuild import hosts
from orchestrator.model.plan import TargetPlan
from orchestrator.model.resources import Platform
from tests.easybuild.support import problems

ZEN = Platform("rocky 9.3", "x86_64", "AMD EPYC 7763", ("avx", "avx2"))
ICELAKE = Platform("rocky 9.4", "x86_64", "Intel Xeon 8360Y", ("avx", "avx2", "avx512f"))


@pytest.mark.parametrize(
    ("other", "optarch", "said"),
    [
        (replace(ZEN, os="rocky 9.4", cpu="AMD EPYC 7543"), "", None),
        (ICELAKE, "", "Intel Xeon 8360Y, with avx512f"),
        (ICELAKE, "GENERIC", None),
        (ICELAKE, "{'GCC': '-march=native'}", "avx512f"),
        (replace(ZEN, os="rocky 8.9"), "GENERIC", "runs rocky 8.9"),
        (replace(ZEN, arch="aarch64"), "GENERIC", "is aarch64"),
    ],
)
def test_hosts_that_share_a_tree_must_match(mocker, other, optarch, said):
    host = mocker.Mock()
    host.name = "gpu1"
    plan = TargetPlan("t", (), "", platform=ZEN, details={"host": "gpu1", "groups": [{"optarch": optarch}]})
    found = hosts.check(plan, host, other, None)
    assert [said in problem.message for problem in found] == ([True] if said else [])


def test_sharing_is_checked_and_not_assumed(lab, pool):
    lab.prefix.mkdir()
    pool.add("one"), pool.add("same"), pool.add("own", apart=True, private=[lab.prefix]), pool.add("other")
    tables = [pool.host_table(name, setup=lab.setup) for name in ("one", "same", "own")]
    tables.append(
        pool.host_table("other", setup=f"{lab.setup}\nexport EASYBUILD_PREFIX={lab.root}/elsewhere")
    )
    lab.configure("".join(tables) + '[targets.t]\nhosts = ["one", "same", "own", "other"]\n')
    said = sorted(problem["message"] for problem in problems(lab, lab.recipe("app"), status=1))
    assert len(said) == 2
    assert "eb on other installs into" in said[0] and "own does not share the tree" in said[1]
    assert not list(lab.prefix.iterdir())
