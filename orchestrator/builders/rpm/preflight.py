"""What would stop the builds of a plan, found before any starts."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.model.plan import Problem, TargetPlan
from orchestrator.model.protocols import Host

from .order import generated
from .repository import Published
from .requirements import Provided, can_be_met, parse, ranges
from .unpacking import without_password


def repository(plan: TargetPlan, repo: Path, published: Mapping[str, Published]) -> Iterator[Problem]:
    nearest = next(folder for folder in (repo, *repo.parents) if os.path.exists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        message = f"Cannot write the repository {repo}"
        yield Problem(None, "permission", True, message, "Set `repo` to a folder of yours.")
    elif (repo / "repodata").exists() and not (repo / ".orchestrator").exists():
        message = f"{repo} is another tool's repository, and publishing would replace its index"
        fix = "Set `repo` to a new folder, and list this one under `repos`."
        yield Problem(None, "packaging", True, message, fix)
    if not shutil.which("createrepo_c"):
        fix = "Install createrepo_c (on Debian, createrepo-c)."
        yield Problem(None, "missing-dependency", True, "This machine has no createrepo_c", fix)
    others = {record.platform for record in published.values()} - {plan.details["platform"]}
    if others:
        message = f"{repo} holds packages for {min(others)}, not for {plan.details['platform']}"
        yield Problem(None, "packaging", True, message, "Give each chroot and architecture its own `repo`.")


def sources(plan: TargetPlan) -> Iterator[Problem]:
    for build in plan.builds:
        for source in build.details["missing"]:
            if "%" in source:
                fix = "Install that macro's package on the host, or define it in the target's `macros`."
                yield Problem(build.name, "recipe", True, f"The source {source} has an unknown macro", fix)
            else:
                fix = "Put the file beside the spec, or give its URL in the Source line."
                yield Problem(build.name, "recipe", True, f"The source {source} is missing", fix)


def requirements(
    plan: TargetPlan, unmet: Mapping[str, list[str]], base: list[str], settings: dict[str, Any], host: Host
) -> Iterator[Problem]:
    """`unmet` and `base` have what neither the set nor its repository provides."""
    base = [] if settings["chroot"] else [name for name in base if name[0] != "@"]
    texts = {text for found in unmet.values() for text in found} | set(base)
    names = sorted({wanted.name for text in texts for wanted in ranges(parse(text))})
    answer = host.call("rpm.dnf.offered", deadline=1800, settings=settings, names=names) if names else {}
    if "error" in answer:
        # mock may have a dnf and certificates that the host lacks.
        message = f"{host.name} cannot read the repositories: {without_password(answer['error'])}"
        yield Problem(None, "download", not settings["chroot"], message, "Check the target's `repos`.")
        return
    if answer.get("no_repositories"):
        message = f"{host.name} has no dnf repository to make a buildroot from"
        yield Problem(None, "missing-dependency", True, message, "Name one in the target's `repos`.")
        return
    offered: Provided[bool] = Provided()
    for provide in answer.get("provides", ()):
        offered.add(provide, True)
    # A macro that the host does not know gets its value in the buildroot.
    absent = {
        text
        for text in texts
        if "%" not in text and not can_be_met(parse(text), lambda wanted: bool(offered.providers(wanted)))
    }
    for name in absent.intersection(base):
        fix = "Add a repository that has it to `repos`, or correct `base_packages`."
        yield Problem(None, "missing-dependency", True, f"Nothing provides the base package {name}", fix)
    for build, found in unmet.items():
        for text in (text for text in dict.fromkeys(found) if text in absent):
            yield _absent(build, text, alone=len(plan.builds) == 1)


def _absent(build: str, text: str, *, alone: bool) -> Problem:
    fix = (
        "Add the spec that provides it, add a repository that has it to `repos`, or correct the requirement."
    )
    if alone or not any(generated(wanted.name) for wanted in ranges(parse(text))):
        return Problem(build, "missing-dependency", True, f"Nothing provides {text}", fix)
    message = f"Nothing provides {text} yet; {build} will wait to see whether another build does"
    return Problem(build, "missing-dependency", False, message, fix)
