"""Hosts that freeze, die, reboot, fill up or want a new login, in the middle of a run."""

from tests.ssh.site import info, live_log, numbered_lines
from tests.support.lab import wait_for
from tests.support.sshd import make_key

HOSTS = ["gpu1", "gpu2"]


def two_hosts(site, kind, **settings):
    for name in HOSTS:
        site.host(name)
    site.configure(HOSTS, kind, **settings)


def hosts_of(build):
    return [attempt["host"] for attempt in build["attempts"]]


def test_a_frozen_host_keeps_its_build_while_the_rest_goes_on(site, kind):
    two_hosts(site, kind, silence="4s")
    controller = site.start("submit", site.recipe("held"), site.recipe("a"), site.recipe("b", ["a"]))
    frozen, other = site.host_of("held"), site.host_of("a")
    site.pool[frozen].freeze()
    site.hear(f"{frozen} is out of reach")
    site.open_gate("a", "b")
    assert site.host_of("b") == other
    wait_for((site.lab.prefix / "modules/all/b/1.lua").exists, "the other host's builds")
    assert "held" in site.lab.run("status", status=3).stdout.partition("held/1")[2]

    site.pool[frozen].thaw()
    site.open_gate("held")
    (attempt,) = site.ends(controller)["held"]["attempts"]
    assert site.starts("held") == [(info(attempt)["build_id"], frozen)]
    numbers = numbered_lines(live_log(attempt), "held")
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_dead_host_holds_its_build_until_the_user_says_so(site):
    two_hosts(site, "auto", rest='give_up_after = "1s"')
    controller = site.start("submit", site.recipe("a"))
    dead = site.host_of("a")
    site.pool[dead].stop()
    site.pool[dead].machine.power_off()
    assert hosts_of(site.ends(controller, status=3)["a"]) == [dead]
    assert f"--take-over {dead}" in site.said()

    site.open_gate("a")
    build = site.ends(site.start("resume", "--take-over", dead))["a"]
    assert sorted(hosts_of(build)) == HOSTS
    assert site.made_by("a") == info(build["attempts"][1])["build_id"]


def test_after_a_reboot_the_build_runs_again_and_each_attempt_keeps_its_log(site):
    two_hosts(site, "auto")
    controller = site.start("submit", site.recipe("a"))
    server = site.pool[site.host_of("a")]
    followed = site.lab.root / "followed"
    with followed.open("w") as output:
        follower = site.lab.start("logs", "a", "--follow", stdout=output)
    wait_for(lambda: "line 1 of a" in followed.read_text(), "the log")
    server.stop()
    server.machine.reboot()
    site.open_gate("a")
    server.start()

    lost, second = site.ends(controller)["a"]["attempts"]
    assert lost["diagnosis"]["category"] == "connection"
    assert "line 1 of a" in live_log(lost)
    assert "last line of a" not in live_log(lost)
    assert site.made_by("a") == info(second)["build_id"]
    assert follower.wait() == 0
    assert live_log(second) in followed.read_text()


def test_a_host_whose_work_folder_is_full_costs_no_build(site):
    two_hosts(site, "auto")
    site.pool["gpu1"].machine.fill(site.pool["gpu1"].workdir)
    site.open_gate("a")
    build = site.ends(site.start("submit", site.recipe("a")))["a"]
    assert hosts_of(build) == HOSTS
    assert build["attempts"][0]["diagnosis"]["category"] == "disk-full"


def test_an_expired_login_pauses_the_host_until_the_user_logs_in_again(site, short_folder):
    one_time = make_key(site.lab.root / "one-time")
    server = site.host("gpu1", client=[f"ControlPath {short_folder}/%C"])
    server.accept_only(one_time)
    site.configure(["gpu1"], "auto")
    with site.pool.master("gpu1", one_time):
        controller = site.start("submit", site.recipe("a"))
        site.host_of("a")
        assert server.connections() == 1
    site.hear("gpu1 -MNf")
    site.open_gate("a")
    wait_for((site.lab.prefix / "modules/all/a/1.lua").exists, "the build's end")
    with site.pool.master("gpu1", one_time):
        assert hosts_of(site.ends(controller)["a"]) == ["gpu1"]
    assert server.connections() <= 4  # two masters, and at most two refused logins
