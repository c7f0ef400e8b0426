"""The command of an attempt, and what its log says."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from orchestrator.model.errors import InputError
from orchestrator.model.protocols import Job, Work
from orchestrator.model.settings import RpmSettings

from .unpacking import short_hash, without_password

_SOURCES = "/builddir/rpmbuild/SOURCES"
# Removing an attempt's bootstrap root also empties the cache that other builds are using.
_SPARE_THE_CACHE = "--config-opts=cache_topdir=/var/cache/mock/orchestrator-scrub"
_LOG_TAIL = 1 << 18
_STEP = re.compile(
    r"^(?:\[orchestrator\] step: (.+)|Executing\((%\w+)\)|Start(?:\(\w+\))?: (chroot init|build setup))",
    re.MULTILINE,
)
_LACK = re.compile(
    r"^No match for argument: (.+)|^No matching package to install: '(.+)'"
    r"|nothing provides (?:requested )?(.+?)(?: needed by .*)?$"
    r"|requires (.+?), but none of the providers can be installed"
    r"|package (\S+)-\S+-\S+ (?:from \S+ )?is filtered out by exclude",
    re.MULTILINE,
)


def host_settings(settings: RpmSettings) -> dict[str, Any]:
    """The settings for the agent, with each repository as a URL or the path of a .repo file."""
    for name in settings.macros:
        if not re.fullmatch(r"[a-zA-Z_]\w+", name, re.ASCII):
            raise InputError(f'"{name}" in `macros` is not a macro\'s name', "Write the name without its %.")
    if not settings.chroot and not (settings.base_packages and all(map(str.strip, settings.base_packages))):
        raise InputError("`base_packages` names no package", 'It needs at least "rpm-build".')
    return dict(msgspec.to_builtins(settings), repos=[_repo(entry, settings) for entry in settings.repos])


def _repo(entry: str, settings: RpmSettings) -> str:
    shown = f"{without_password(entry)} in `repos`"
    if entry.startswith("/") and not entry.endswith(".repo"):
        return PurePosixPath(entry).as_uri()
    if entry.startswith("/") and settings.chroot:
        raise InputError(
            f"{shown}: mock takes only URLs", "Give its baseurl, or put it in mock's configuration."
        )
    if not re.fullmatch(r"/.*|(file|https?|ftp)://.*(?<!\.repo)", entry):
        raise InputError(
            f"{shown} is not a repository", "Give its URL, or the host's path to it or its .repo file."
        )
    if re.match(r"(http|ftp)://(?!(localhost|127\.0\.0\.1|\[::1\])([:/]|$))", entry):
        raise InputError(
            f"{shown} would be neither encrypted nor checked for signatures",
            "Use https, or give the path of a .repo file on the host, which can name a key.",
        )
    return entry if entry[0] == "/" else entry.replace(" ", "%20")


def job(work: Work, settings: RpmSettings) -> Job:
    cores, directory = work.attempt.grant.cores, work.host_directory
    macros = {"_smp_build_ncpus": str(cores), "_smp_mflags": f"-j{cores}"} | settings.macros
    options = list(work.build.details["switches"])
    options += [
        word for name, value in macros.items() for word in ("--define", f"{name} {value or '%{nil}'}")
    ]
    spec: dict[str, Any] = {"settings": host_settings(settings), "mock": None}
    if not settings.chroot:
        spec["arguments"] = [*options, f"{_SOURCES}/{work.build.details['spec']}"]
        spec["sources"] = _SOURCES
        spec["gpus"] = work.attempt.grant.gpus
        spec["base"] = "base-" + short_hash(repr((work.plan.target, settings)))
        spec["keep_base"] = len(work.plan.builds) > 1
        return Job("rpm.task", ("rpmbuild", "-ba", *spec["arguments"]), spec)
    mock = ["mock", "-r", settings.chroot, "--uniqueext", work.attempt.token]
    spec["scrub"] = [*mock, "--quiet", "--scrub=chroot", "--scrub=bootstrap", _SPARE_THE_CACHE]
    mock += [
        "--spec",
        f"{directory}/sources/{work.build.details['spec']}",
        "--sources",
        f"{directory}/sources",
    ]
    mock += ["--resultdir", f"{directory}/results", *options]
    for url in (PurePosixPath("/", directory, "repo").as_uri(), *spec["settings"]["repos"]):
        mock += ["--addrepo", url]
    # Without a terminal, mock would otherwise keep rpmbuild's output from the live log.
    mock += ["--config-opts=print_main_output=True", *(["--enable-network"] if settings.network else [])]
    spec["mock"] = mock
    return Job("rpm.task", tuple(map(without_password, mock)), spec)


def step(text: str) -> str:
    steps = _STEP.findall(text)
    return "".join(steps[-1]).strip() if steps else ""


def lacks(logs: list[Path]) -> tuple[str, ...]:
    """The requirements that dnf gave up on. That ends a build, so they stand at the end of its log."""
    found: list[str] = []
    for path in (path for path in logs if path.suffix == ".log"):
        with path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - _LOG_TAIL))
            text = re.sub(r"(?m)^DEBUG \S+:\d+: +", "", log.read().decode(errors="replace"))
        # What a package's own scripts print is no word of dnf's.
        after_scripts = re.split(r"^Executing\(%(?!generate_buildrequires)", text, flags=re.MULTILINE)[-1]
        if "Bad exit status from" not in after_scripts:
            found += ("".join(groups).strip() for groups in _LACK.findall(after_scripts))
    return tuple(dict.fromkeys(found))
