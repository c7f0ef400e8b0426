"""Runs that exist only as state, for the policy's tests."""

from orchestrator.diagnosis import known
from orchestrator.model import events
from orchestrator.model.attempt import Attempt, Ending, Retry
from orchestrator.model.plan import Build, Request, TargetPlan, build_key
from orchestrator.model.resources import Capacity, Gpu
from orchestrator.model.state import RunState
from orchestrator.model.units import GIB
from orchestrator.planning import order, sizing
from orchestrator.policy.placing import decide
from orchestrator.policy.retries import Judge
from orchestrator.policy.transitions import apply


def host(cores=8, memory=64, gpus=0, **more):
    devices = tuple(Gpu("nvidia", str(number), "model", "8.0", "1") for number in range(gpus))
    return Capacity(cores, memory * GIB, memory * GIB, devices, **more)


def planned(needs, hosts, rules=(), jobs=None, targets=("t",), history=None, isolated=False, digest="d"):
    plans, demands = [], {}
    for target in targets:
        builds = tuple(
            Build(name, target, "", tuple(needs[name]), software=name, digest=digest) for name in order(needs)
        )
        plans.append(TargetPlan(target, builds, "console.log", isolated=isolated))
        sized = sizing.demands(builds, rules, history or {}, list(hosts.values()))
        demands |= {build_key(target, name): demand for name, demand in sized.items()}
    request = Request((), "", jobs=jobs)
    return events.Planned(0, request, tuple(plans), demands, dict.fromkeys(targets, tuple(hosts)))


def random_graph(chance, size):
    names = [f"n{number}" for number in range(size)]
    return {
        name: chance.sample(names[:place], min(place, chance.randrange(4)))
        for place, name in enumerate(names)
    }


class Play:
    def __init__(self, needs, hosts=None, **options):
        self.hosts = hosts or {"a": host()}
        self.state, self.events, self.now = RunState(), [], 0
        self.record(planned(needs, self.hosts, **options))

    def record(self, event):
        self.events.append(event)
        apply(self.state, event)

    def __getitem__(self, name):
        return self.state.builds[name if ":" in name else f"t:{name}"]

    def start(self):
        """What starts now, by name."""
        starts = decide(self.state, self.hosts, self.now)
        for key, where, grant in starts:
            build = self.state.builds[key]
            number = len(build.attempts) + 1
            attempt = Attempt(number, f"{key}{number}", where, grant, build.build.digest)
            self.record(events.AttemptStarted(self.now, key, attempt))
        return {start.key.removeprefix("t:"): start for start in starts}

    def succeed(self, name, **ending):
        self.record(events.AttemptEnded(self.now, self[name].build.key, Ending(success=True, **ending)))

    def fail(self, name, category, *, captures=(), transient=None, triage="FAILED", **ending):
        """The retry, or why there is none."""
        diagnosis, ended = known(category, "", captures=captures, transient=transient), Ending(**ending)
        outcome = Judge(self.state, self[name], ended, self.hosts, self.now, 10).failure(diagnosis, triage)
        retry, verdict = (outcome, "") if isinstance(outcome, Retry) else (None, outcome)
        self.record(
            events.AttemptEnded(self.now, self[name].build.key, ended, diagnosis, triage, retry, verdict)
        )
        return outcome
