"""`plan` and the dry run: everything short of starting a run."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from orchestrator import config as configuration
from orchestrator.agent import files
from orchestrator.journal.store import History, Store
from orchestrator.model.errors import OrchestratorError
from orchestrator.model.plan import Build, Request, TargetPlan
from orchestrator.model.views import PlannedBuild, PlanView

from . import leases
from .fleet import Fleet
from .names import pick
from .preparing import Prepared, prepare
from .requests import chosen_targets

Notice = Callable[[str], None]


@contextlib.contextmanager
def opened(fleet: Fleet, notice: Notice, busy: Callable[[str], bool] = lambda _: False) -> Iterator[Fleet]:
    """At the end, on-demand hosts are released unless they are `busy`."""
    try:
        yield fleet
    finally:
        for name in fleet.stop_allocating():
            try:
                if not busy(name):
                    fleet.release(name)
            except OrchestratorError as error:
                notice(error.in_full)
        fleet.close()


def history_for(
    prepared: Sequence[Prepared], store: Store, run: str = "", more: Sequence[Build] = ()
) -> History:
    builds = [*more, *(build for each in prepared for build in each.plan.builds)]
    return History(store, {build.software for build in builds}, run)


def plan(request: Request, store: Store, notice: Notice, *, check: bool, why: str | None = None) -> PlanView:
    config = configuration.load(request.config)
    leases.release_abandoned(store, notice)
    fleet = Fleet(config, chosen_targets(request, config), store, files.unique())
    with opened(fleet, notice):
        prepared = prepare(request, fleet, check=check)
        history = history_for(prepared, store)
        if not check:
            view = plan_view([each.plan for each in prepared], history)
            return replace(view, why=_why(view, why)) if why else view
        from . import scheduling

        planned = scheduling.schedule(request, prepared, fleet, history)
        previews, seconds = scheduling.preview(planned, prepared, fleet)
        view = plan_view(planned.plans, history, checked=True)
        return replace(view, commands=tuple(previews), estimated_seconds=round(seconds))


def plan_view(plans: Sequence[TargetPlan], history: History, *, checked: bool = False) -> PlanView:
    from orchestrator import planning
    from orchestrator.planning.profiles import profile

    builds: list[PlannedBuild] = []
    longest: tuple[float, list[str]] = (0, [])
    for plan in plans:
        seconds = {
            build.name: profile(build, history.records.get(build.software, ())).seconds(16)
            for build in plan.builds
        }
        path = planning.critical_path({build.name: build.needs for build in plan.builds}, seconds.__getitem__)
        longest = max(longest, (sum(seconds[name] for name in path), path))
        builds += [
            PlannedBuild(
                each.name,
                each.target,
                each.recipe,
                each.needs,
                each.uses,
                each.requested,
                each.rebuild,
                each.name in path,
            )
            for each in plan.builds
        ]
    return PlanView(
        builds=tuple(builds),
        installed=tuple(dict.fromkeys(name for plan in plans for name in plan.installed)),
        critical_path=tuple(longest[1]),
        changed=tuple(dict.fromkeys(name for plan in plans for name in plan.changed)),
        affected={name: those for plan in plans for name, those in plan.affected.items()},
        notes=tuple(dict.fromkeys(note for plan in plans for note in plan.notes)),
        problems=tuple(problem for plan in plans for problem in plan.problems) if checked else None,
    )


def _why(view: PlanView, word: str) -> tuple[str, ...]:
    from orchestrator import planning

    needs: Mapping[str, Sequence[str]] = dict.fromkeys(view.installed, ()) | {
        build.name: build.needs + build.uses for build in view.builds
    }
    name = pick(word, list(needs), "in this plan")
    return tuple(planning.why(needs, [build.name for build in view.builds if build.requested], name))
