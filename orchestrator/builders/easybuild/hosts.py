"""Whether a host can build for a target."""

import os
from typing import Any

import msgspec

from orchestrator.model.diagnosis import Category
from orchestrator.model.errors import HostError, InputError
from orchestrator.model.plan import Problem, TargetPlan
from orchestrator.model.protocols import Host
from orchestrator.model.resources import Platform
from orchestrator.model.settings import TargetSettings

from . import jobs, options

_SEPARATE = "Give it a target of its own."


def _describe(host: Host, words: list[str], variables: dict[str, str], **more: Any) -> dict[str, Any]:
    question = {"words": [["~", words]], "cwd": "~", "defaults": variables, "site_only": True, **more}
    answer: dict[str, Any] = host.call(
        "eb.site.ask", deadline=600, program="resolver", question=question | {"host": host.name}, launcher=[]
    )
    return answer


def survey(target: TargetSettings, host: Host) -> tuple[dict[str, str], list[Problem]]:
    # Hooks and the like may be on this machine only, and say nothing about the host.
    words = [
        word
        for word in options.from_table(target.easybuild)
        if not word.startswith(("--hooks", "--include-", "--robot", "--module-naming"))
    ]
    try:
        answer = _describe(host, words, {})
    except (InputError, HostError) as error:
        return {}, [Problem(None, "missing-dependency", True, error.message, error.fix, target.name)]
    tool = answer["site"]["tool"]
    tools = {"EasyBuild": answer["site"]["version"]} | (
        {tool["name"]: tool["version"]} if tool["version"] else {}
    )
    return tools, _problems(target.name, answer)


def _problems(target: str, answer: dict[str, Any]) -> list[Problem]:
    return [msgspec.convert(problem | {"target": target}, Problem) for problem in answer["problems"]]


def check(plan: TargetPlan, host: Host, platform: Platform, peer: Host | None) -> list[Problem]:
    def blocker(category: Category, message: str, fix: str) -> Problem:
        return Problem(None, category, True, message, fix, plan.target)

    settings = plan.details["groups"][0]
    problems = []
    if plan.platform and (difference := _difference(plan.platform, platform, settings["optarch"])):
        generic = (
            "" if difference.startswith(("runs", "is")) else ' Or set optarch = "GENERIC" for the target.'
        )
        problems.append(
            blocker(
                "configure", f"{host.name} {difference}, so they cannot share a tree", _SEPARATE + generic
            )
        )
    if host.name == plan.details["host"] and not peer:
        return problems  # preflight has looked at it
    try:
        words = [word for word in settings["words"] if not word.startswith("--module-naming")]
        answer = _describe(
            host, words, jobs.variables(plan, settings, host.name), capabilities=settings["capabilities"]
        )
    except InputError as error:
        return [*problems, blocker("missing-dependency", f"{host.name}: {error.message}", error.fix)]
    for key in ("software", "modules"):
        if answer["site"][key] != settings[key]:
            message = f"eb on {host.name} installs into {answer['site'][key]}, not {settings[key]}"
            return [
                *problems,
                blocker("configure", message, "Set `prefix` in the target's `easybuild` table."),
            ]
        if peer and not _shares(peer, host, settings[key]):
            message = f"{host.name} does not share the tree {settings[key]} with {peer.name}"
            return [
                *problems,
                blocker("configure", message, f"Mount the tree there. Or: {_SEPARATE.lower()}"),
            ]
    return problems + _problems(plan.target, answer)


def _difference(planned: Platform, found: Platform, optarch: str) -> str:
    if found.os.split(".")[0] != planned.os.split(".")[0]:
        return f"runs {found.os}, and the target's first host {planned.os}"
    if found.arch != planned.arch:
        return f"is {found.arch}, and the target's first host {planned.arch}"
    if optarch and "native" not in optarch.lower() and "host" not in optarch.lower():
        return ""
    lacks = sorted(set(planned.cpu_features) - set(found.cpu_features))
    adds = sorted(set(found.cpu_features) - set(planned.cpu_features))
    if not lacks and not adds:
        return ""
    features = "; ".join(
        f"{word} {', '.join(names)}" for word, names in (("without", lacks), ("with", adds)) if names
    )
    return f"has another CPU ({found.cpu}, {features}) than the target's first host ({planned.cpu})"


def _shares(writer: Host, reader: Host, folder: str) -> bool:
    name = f".orchestrator-probe-{os.urandom(6).hex()}"
    path = writer.call("eb.site.leave_probe", folder=folder, name=name)
    if not path:
        return True  # it cannot be written, which is a blocker of its own
    try:
        return bool(reader.call("eb.site.sees_probe", path=path))
    finally:
        writer.call("files.remove", path=path)
