import random
from itertools import pairwise

import pytest

from orchestrator import planning
from tests.support.runs import random_graph

DIAMOND = {"top": ["left", "right"], "left": ["base"], "right": ["base", "installed"], "base": []}


@pytest.mark.parametrize("seed", range(20))
def test_order_and_critical_path_agree_with_brute_force(seed):
    chance = random.Random(seed)
    needs = random_graph(chance, 14)
    weights = {name: chance.uniform(1, 100) for name in needs}

    def longest(name):
        return weights[name] + max(map(longest, needs[name]), default=0)

    ordered = planning.order(dict(chance.sample(list(needs.items()), len(needs))))
    path = planning.critical_path(needs, weights.get)
    assert ordered == planning.order(needs)
    assert all(ordered.index(need) < ordered.index(name) for name in needs for need in needs[name])
    assert all(earlier in needs[later] for earlier, later in pairwise(path))
    assert sum(map(weights.get, path)) == pytest.approx(max(map(longest, needs)))


def test_a_cycle_reads_as_who_needs_whom():
    with pytest.raises(planning.CycleError, match=r"^a -> b -> c -> a$"):
        planning.order({"a": ["b"], "b": ["c"], "c": ["a"], "d": []})


def test_why_gives_the_shortest_chain_from_a_request():
    assert planning.why(DIAMOND, ["top"], "left") == ["top", "left"]
    assert planning.why(DIAMOND, ["top", "right"], "base") == ["right", "base"]


def test_a_chain_of_thousands_needs_no_recursion():
    needs = {f"n{number}": [f"n{number - 1}"] for number in range(5000)}
    assert len(planning.critical_path(needs, lambda _: 1)) == 5000
