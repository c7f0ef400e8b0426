"""Seeded faults rain on a run. ORCHESTRATOR_SOAK_SEED picks another series."""

import contextlib
import gzip
import json
import os
import random
import re
import threading
import time
from pathlib import Path

import pytest

from tests.ssh.site import LIVE_LOG, info
from tests.support.lab import wait_for

HOSTS = ["gpu1", "gpu2", "gpu3"]
SEED = int(os.environ.get("ORCHESTRATOR_SOAK_SEED", 1))


class HostLogs:
    """Holds each attempt's log on its host open, so that it can be read after it is cleaned away."""

    def __init__(self, servers):
        self._folders = [server.machine.seen(server.workdir) for server in servers]
        self._files = {}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _watch(self):
        while not self._done.wait(0.05):
            with contextlib.suppress(OSError):
                for log in [log for folder in self._folders for log in folder.glob(f"*/*/*/{LIVE_LOG}")]:
                    if log.parent.name not in self._files:
                        self._files[log.parent.name] = log.open("rb")

    def by_token(self):
        self._done.set()
        self._thread.join()
        with contextlib.ExitStack() as stack:
            return {token: stack.enter_context(file).read() for token, file in self._files.items()}


class Storm:
    """Each fault returns whether it hit something."""

    def __init__(self, site, chance, controller):
        self._site, self._chance, self.controller = site, chance, controller
        self._repairs = {}
        self._announced = 0  # runs that earlier controllers had announced
        self.faults = [
            self.controller_killed,
            self.connection_cut,
            self.sshd_frozen,
            self.sshd_restarted,
            self.supervisor_killed,
            self.work_folder_full,
        ]

    def controller_killed(self, _):
        alive = self.controller.poll() is None
        self.controller.kill()
        self.controller.wait()
        return alive

    def connection_cut(self, server):
        return server.cut()

    def sshd_frozen(self, server):
        return self._for_a_while(server, server.freeze, server.thaw)

    def sshd_restarted(self, server):
        return self._for_a_while(server, server.stop, server.start)

    def work_folder_full(self, server):
        machine, folder = server.machine, server.workdir
        return self._for_a_while(server, lambda: machine.fill(folder), lambda: machine.make_room(folder))

    def supervisor_killed(self, server):
        with contextlib.suppress(OSError):
            for claim in server.machine.seen(server.workdir).glob("*/*/*/claim"):
                pid = json.loads(claim.read_text()).get("pid")
                if pid and not claim.with_name("exit.json").exists():
                    server.machine.kill(pid)
                    return True
        return False

    def _for_a_while(self, server, damage, repair):
        if server in self._repairs:
            return False
        damage()
        self._repairs[server] = (time.monotonic() + self._chance.uniform(0, 6), repair)
        return True

    def mend(self, everything=False):
        for server, (due, repair) in list(self._repairs.items()):
            if everything or time.monotonic() > due:
                repair()
                del self._repairs[server]
        if (status := self.controller.poll()) is not None:
            assert status in (-9, 1, 3), self._site.said()
            self._announced = self._announcements()
            self.controller = self._site.start("resume")

    def _announcements(self):
        return len(re.findall(r"builds? on gpu1, ", self._site.said()))

    def strike(self, fault):
        early = self._chance.random() < 0.15  # or most faults would meet a controller that is still planning

        def hit():
            self.mend()
            ready = early or self._announcements() > self._announced
            return ready and fault(self._site.pool[self._chance.choice(HOSTS)])

        wait_for(hit, f"something to hit with {fault.__name__}", seconds=200)


def soak(site, kind, rounds, builds):
    """Each round has every fault once. Gates open along the way, so faults also meet launches and ends."""
    chance = random.Random(f"{SEED} {kind}")
    logs = HostLogs([site.host(name) for name in HOSTS])
    site.configure(HOSTS, kind, silence="3s", jobs=2)
    names = [f"m{number}" for number in range(builds)]
    recipes = [
        site.recipe(name, chance.sample(names[: max(0, number - 3)], min(2, max(0, number - 3))))
        for number, name in enumerate(names)
    ]
    storm = Storm(site, chance, site.start("submit", *recipes, site.recipe("broken")))
    site.host_of(names[0])

    series = [fault for _ in range(rounds) for fault in chance.sample(storm.faults, len(storm.faults))]
    for number, fault in enumerate(series):
        site.open_gate(*names[: number * builds // len(series)])
        time.sleep(chance.choice([0, 0.1, 0.5, 1, 3]) * chance.uniform(0.5, 1.5))
        storm.strike(fault)
    storm.mend(everything=True)
    site.open_gate(*names, "broken")
    assert storm.controller.wait() in (1, 3), site.said()
    ended = site.lab.builds("status", status=None)
    if any(ended[f"{name}/1"]["state"] != "succeeded" for name in names):
        storm.controller = site.start("resume")  # the faults had used up some build's retries
    ended = site.ends(storm.controller, status=1)

    check(site, ended, logs.by_token())
    attempts = sum(len(build["attempts"]) for build in ended.values())
    print(f"{kind}, seed {SEED}: {len(series)} faults, {len(ended)} builds, {attempts} attempts")


def check(site, builds, host_logs):
    assert site.second_writers() == []
    assert not (site.lab.prefix / "modules/all/broken/1.lua").exists()
    for name, build in builds.items():
        assert build["state"] == ("failed" if name == "broken" else "succeeded"), build
        started = [token for token, _ in site.starts(name)]
        assert len(started) == len(set(started)), f"an attempt of {name} ran twice"
        launched = [each for each in build["attempts"] if Path(each["directory"], "build.info").exists()]
        logs = {}
        for attempt in launched:
            token, packed = info(attempt)["build_id"], Path(attempt["directory"], f"{LIVE_LOG}.gz")
            logs[token] = gzip.decompress(packed.read_bytes()) if packed.exists() else b""
            if token in started or token in host_logs:
                assert logs[token] == host_logs[token], attempt
        assert set(started) <= logs.keys(), f"an attempt of {name} is not in the journal"

        earned = [each for each in build["attempts"] if Path(each["directory"], "success").exists()]
        if name == "broken":
            assert earned == []
        else:
            assert earned in ([], build["attempts"][-1:])
            assert site.made_by(name) == started[-1]
            assert (site.lab.prefix / "software" / name / "1/ok").exists()
            assert (site.lab.prefix / "modules/all" / name / "1.lua").exists()
    # Recipes sent for a planning that was cut short are swept away a day later.
    assert [left for name in HOSTS for left in site.left_on(name) if not left.startswith("plan-")] == []
    assert list(site.lab.prefix.glob("software/.locks/*.lock")) == []


def test_a_short_soak(site, kind):
    soak(site, kind, rounds=1, builds=2)


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_a_soak_of_204_faults(site, kind):
    soak(site, kind, rounds=34, builds=24)
