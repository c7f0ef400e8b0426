"""Whether another attempt can help, and what it must do differently."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from orchestrator.model.attempt import Ending, Retry, Triage
from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.resources import Capacity
from orchestrator.model.state import BuildState, RunState
from orchestrator.model.units import counted, duration_text, size_text, some

from . import grants
from .transitions import satisfies

NEVER = ("compile", "link", "patch", "recipe", "license", "canceled")
WAITS = {"download": 4, "lock": 6, "connection": 4}  # how many times each is waited out
HOSTS = 6  # that may fail one build
MOVES = 3  # the same, where there may be no end of other machines
ATTEMPTS = 20

Judgement = Retry | str  # a retry, or why there is none


class Judge:
    """Looks at a build whose last attempt has ended and is not yet recorded as ended."""

    def __init__(
        self,
        state: RunState,
        build: BuildState,
        ending: Ending,
        capacities: Mapping[str, Capacity],
        now: float,
        first_wait: float,
    ) -> None:
        self._state = state
        self._build = build
        self._ending = ending
        self._capacities = capacities
        self._now = now
        self._first_wait = first_wait
        self._target = state.targets[build.build.target]
        self._attempt = build.attempts[-1].attempt
        self._earlier = build.recent[:-1]
        self._capacity = capacities.get(self._attempt.host) or Capacity(1, 0, 0)

    def success(self) -> Judgement:
        """A package made from inputs that have changed since is out of date. An installed module stays."""
        outdated = self._target.plan.isolated and self._attempt.digest != self._build.build.digest
        return Retry("its inputs have changed") if outdated and not self._build.canceling else ""

    def failure(self, diagnosis: Diagnosis, triage: Triage) -> Judgement:
        if self._build.canceling or self._ending.reason == "canceled":
            return ""
        if self._attempt.digest != self._build.build.digest:
            return Retry("its recipe has changed")
        if self._ending.lacks:
            return self._await()
        if len(self._earlier) + 1 >= ATTEMPTS:
            return f"it has had {ATTEMPTS} attempts"
        if self._ending.reason == "lost":
            return self._lost()
        if diagnosis.category == "test":
            return self._tests(diagnosis, triage)
        if diagnosis.category == "unknown" and not diagnosis.transient:
            return "nothing shows that another attempt would help"
        if diagnosis.category in NEVER or not diagnosis.transient:
            return "another attempt would fail the same way"
        match diagnosis.category:
            case "out-of-memory":
                return self._memory()
            case "timeout":
                return self._time()
            case "disk-full" | "gpu":
                return self._elsewhere()
            case _:
                return self._wait(diagnosis)

    def _retry(self, why: str, **changes: Any) -> Retry:
        return replace(grants.changes(self._build), **{"why": why, "not_before": 0, "awaits": ()} | changes)

    def _times(self, diagnosis: Diagnosis) -> int:
        own = (attempt.diagnosis for attempt in self._earlier if not attempt.host_fault)
        return sum(earlier.category == diagnosis.category for earlier in own if earlier)

    def _await(self) -> Judgement:
        lacks = self._ending.lacks
        for key in self._target.succeeded[self._build.attempts[-1].progress :]:
            other = self._state.builds.get(key)
            if other and (ending := other.attempts[-1].ending) and satisfies(ending.provides, lacks):
                return self._retry(f"{other.build.name} has been built meanwhile")
        if self._target.unfinished > 1:
            return self._retry(f"once another build provides {some(lacks)}", awaits=lacks)
        return nothing_provides(lacks)

    def _tests(self, diagnosis: Diagnosis, triage: Triage) -> Judgement:
        allowed, times = self._build.demand.rule.retry_tests, self._times(diagnosis)
        if not (allowed or (allowed is None and triage == "FLAKY")):
            return "failed tests are retried only when a rule's retry_tests allows it or they are flaky"
        if any(attempt.diagnosis and diagnosis.same_cause(attempt.diagnosis) for attempt in self._earlier):
            return "the same tests failed twice"
        if times >= (allowed or 1):
            return f"its tests failed {times + 1} times"
        return self._retry(
            "a rule allows its tests another try" if allowed else "the same inputs have passed before"
        )

    def _wait(self, diagnosis: Diagnosis) -> Judgement:
        times = self._times(diagnosis)
        if times >= WAITS.get(diagnosis.category, 1):
            return f"it failed this way {times + 1} times"
        wait = self._first_wait * 2**times
        return self._retry(f"after a wait of {duration_text(wait)}", not_before=self._now + wait)

    def _avoiding(self) -> dict[str, tuple[str, ...]]:
        before = grants.changes(self._build)
        if self._capacity.queue:
            return {"avoid_nodes": (*before.avoid_nodes, self._ending.node)} if self._ending.node else {}
        if self._capacity.disposable:
            return {}
        return {"avoid_hosts": (*before.avoid_hosts, self._attempt.host)}

    def _faults(self) -> int:
        return 1 + sum(attempt.host_fault for attempt in self._earlier)

    def _lost(self) -> Judgement:
        limit = MOVES if self._target.plan.isolated else HOSTS
        if self._faults() >= limit:
            return f"its host failed it {limit} times"
        # A preempted job's node is sound, and Slurm itself keeps away from a failed one.
        avoided = {} if self._capacity.queue else {"avoid_hosts": (self._attempt.host,)}
        return self._retry("the fault was not the build's", **avoided)

    def _elsewhere(self) -> Judgement:
        tried = self._avoiding().get("avoid_hosts", ())
        if all(name in tried for name in hosts_for(self._state, self._build, self._capacities)):
            return "there is no other host to try"
        # It comes back to a host that it avoids only when the others are out of reach.
        if tried.count(self._attempt.host) > 1:
            return "no other host answers"
        if self._faults() >= (MOVES if self._target.plan.isolated or self._capacity.queue else HOSTS):
            return f"it failed on {self._faults()} machines"
        return self._retry(
            "on another node" if self._capacity.queue else "on another host", **self._avoiding()
        )

    def _memory(self) -> Judgement:
        given = self._attempt.grant
        hosts = [self._capacities[name] for name in self._target.hosts if name in self._capacities]
        elsewhere = "partition" in given.slurm  # usable memory is that of the host's own partition
        largest = max((h.memory if h.queue and elsewhere else h.usable_memory for h in hosts), default=0)
        ceiling = min(largest, self._build.demand.rule.max_memory or largest)
        if self._capacity.queue:
            more = min(ceiling, 2 * given.memory)
        else:
            # Nothing holds a process to its grant, so only the whole host, or a larger one, is really more.
            helps = self._build.attempts[-1].crowded or ceiling > 1.2 * self._capacity.usable_memory
            more = ceiling if helps else 0
        over_request = self._capacity.queue and self._ending.reason == "out-of-memory"
        if more > given.memory and (over_request or given.cores == 1):
            return self._retry(f"with {size_text(more)} of memory", memory=more, cores=given.cores)
        if given.cores > 1:
            cores = given.cores // 2
            why = f"with {counted(cores, 'core')} instead of {given.cores}"
            return self._retry(why, cores=cores, memory=given.memory)
        return "it had one core and all the memory that it can get"

    def _time(self) -> Judgement:
        given, ceiling = self._attempt.grant, self._build.demand.rule.max_timeout
        if given.timeout and ceiling and ceiling > given.timeout:
            longer = min(ceiling, 2 * given.timeout)
            return self._retry(f"with a timeout of {duration_text(longer)}", timeout=longer)
        # Only a limit that was our own guess, and that the queue really granted, may grow unasked.
        guessed = self._capacity.queue and not given.timeout and self._ending.elapsed > 0.8 * given.time_limit
        longer = min(ceiling or 3 * given.time_limit, 3 * given.time_limit)
        if guessed and longer > given.time_limit:
            return self._retry(f"with a time limit of {duration_text(longer)}", time_limit=longer)
        return "it has had its max_timeout" if ceiling else "no rule's max_timeout allows it more time"


def hosts_for(state: RunState, build: BuildState, capacities: Mapping[str, Capacity]) -> list[str]:
    """Those that its rule allows, and that are not known to fall short of it."""
    rule = build.demand.rule
    return [
        name
        for name in state.targets[build.build.target].hosts
        if (rule.hosts is None or name in rule.hosts)
        and not (name in capacities and grants.shortfall(rule, capacities[name]))
    ]


def nothing_provides(lacks: tuple[str, ...]) -> str:
    return f"no build of this run provided {some(lacks)}"
