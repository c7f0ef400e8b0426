"""Builds on a pool of SSH hosts, through the command."""

from pathlib import Path

from orchestrator import config
from tests.ssh.site import LIVE_LOG, info, live_log, numbered_lines
from tests.support.lab import wait_for


def test_a_stack_on_three_hosts_one_behind_a_jump_host_and_one_with_a_single_session(site, kind):
    site.pool.add("gate")
    site.host("plain")
    site.host("single", "MaxSessions 1")
    site.host("hidden", client=["ProxyJump gate"])
    hosts, leaves = ["plain", "single", "hidden"], ["a", "b", "c"]
    site.configure(hosts, kind)
    recipes = [*map(site.recipe, leaves), site.recipe("top", leaves)]
    controller = site.start("submit", *recipes)
    assert sorted(map(site.host_of, leaves)) == sorted(hosts)
    site.open_gate(*leaves, "top")

    for name, build in site.ends(controller).items():
        (attempt,) = build["attempts"]
        assert site.starts(name) == [(info(attempt)["build_id"], attempt["host"])]
        assert f"{name}-1.eb" in info(attempt)["command"]
        assert f"last line of {name}" in live_log(attempt)
        assert {"success", f"{LIVE_LOG}.gz"} <= {path.name for path in Path(attempt["directory"]).iterdir()}
    assert [site.left_on(name) for name in hosts] == [[], [], []]
    assert [site.pool[name].connections() for name in ("gate", *hosts)] == [1, 1, 1, 1]


def test_a_followed_log_goes_on_across_a_cut_and_a_restart(site, kind):
    server = site.host("gpu1")
    site.configure(["gpu1"], kind)
    controller = site.start("submit", site.recipe("slow"))
    site.host_of("slow")
    followed = site.lab.root / "followed"
    with followed.open("w") as output:
        follower = site.lab.start("logs", "slow", "--follow", stdout=output)

    def wait_for_more_lines():
        before = len(numbered_lines(followed.read_text(), "slow"))
        wait_for(lambda: len(numbered_lines(followed.read_text(), "slow")) > before + 4, "more of the log")

    for fault in (server.cut, server.restart):
        wait_for_more_lines()
        fault()
    wait_for_more_lines()
    site.open_gate("slow")

    (attempt,) = site.ends(controller)["slow"]["attempts"]
    assert follower.wait() == 0
    assert live_log(attempt) in followed.read_text()
    numbers = numbered_lines(followed.read_text(), "slow")
    assert numbers == list(range(1, len(numbers) + 1))
    assert server.connections() >= 3


def test_a_host_that_does_not_share_the_tree_is_refused(site):
    site.host("gpu1")
    site.host("loner", private=[site.lab.prefix])
    site.configure(["gpu1", "loner"], "auto")
    site.open_gate("a")
    answer = site.lab.json("submit", site.recipe("a"), status=1)
    (problem,) = [problem for problem in answer["problems"] if problem["blocking"]]
    assert "loner" in problem["message"]
    assert str(site.lab.prefix) in problem["message"]
    assert problem["fix"]
    assert site.starts("a") == []


def test_hosts_shows_each_host_and_each_problem_with_its_fix(site):
    stranger = site.host("stranger")
    site.pool.known_hosts.write_text("")
    site.host("good")
    site.host("down").stop()
    site.configure(["good", "stranger", "down"], "auto")
    said = " ".join(site.lab.run("hosts", status=3, env={"COLUMNS": "400"}).stdout.split())
    assert f"the host key of {stranger.known_as} is unknown" in said
    assert f"ssh -F {site.pool.config} stranger" in said
    assert "Connection refused" in said
    assert "Lmod" in said


def test_the_example_configuration_is_valid():
    example = config.load(str(Path(__file__).parents[2] / "configs/ssh-pool.toml"))
    assert example.targets["gpu"].hosts == ("gpu1", "gpu2", "shared")
    assert example.hosts["shared"].memory == 64 << 30
