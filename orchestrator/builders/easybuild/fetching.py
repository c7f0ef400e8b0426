"""Gets a build's sources into its host's source path, by way of this machine if the host has no network."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from orchestrator.model.errors import HostError, InputError
from orchestrator.model.protocols import Host, Work

from . import jobs

FETCH_SECONDS = 24 * 3600
_ABOUT_DOWNLOADS = (
    "--download-",
    "--http-header",
    "--insecure-download",
    "--ignore-checksums",
    "--enforce-checksums",
)


def fetch(work: Work, host: Host, local: Callable[[], Host], cache: Path) -> bool:
    settings = jobs.settings_of(work)
    words = [word for word in settings["words"] if not word.startswith("--module-naming")]
    variables = jobs.variables(work.plan, settings, host.name)
    downloads = work.build.details["downloads"]
    question = {"downloads": downloads, "mirrors": settings["mirrors"], "cwd": "~"}
    there = question | {"words": [["~", words]], "defaults": variables}
    if not host.offline:
        answer = _ask(host, there)
        # A hook or an easyblock may know another way, so then eb has the last word.
        leave_to_eb = answer.get("untried") or work.build.details.get("own_fetch")
        return _record(work, answer, done=answer["done"] or bool(leave_to_eb))
    answer = _ask(host, there | {"only_look": True})
    if not answer["done"] and "targets" in answer:
        targets = answer["targets"]
        lacking = [each for each in downloads if each["place"] in targets]
        own = [word for word in words if word.startswith(_ABOUT_DOWNLOADS)]
        answer = _ask(local(), question | {"downloads": lacking, "words": [["~", own]], "into": str(cache)})
        for place in targets if answer["done"] else ():
            host.upload(cache / place, targets[place])
    return _record(work, answer, done=answer["done"])


def _ask(host: Host, question: dict[str, Any]) -> dict[str, Any]:
    try:
        answer: dict[str, Any] = host.call(
            "eb.site.ask", deadline=FETCH_SECONDS, program="fetcher", question=question, launcher=[]
        )
    except (InputError, HostError) as error:
        return {"done": False, "untried": True, "log": f"ERROR: {error.message}. {error.fix}\n"}
    return answer


def _record(work: Work, answer: dict[str, Any], *, done: bool) -> bool:
    """The live log must stay empty if the build goes on, since it is then a copy of the host's."""
    work.directory.mkdir(parents=True, exist_ok=True)
    if answer["log"]:
        (work.directory / ("fetch.log" if done else work.plan.log_name)).write_text(
            answer["log"], errors="replace"
        )
    return done
