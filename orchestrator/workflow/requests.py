"""From the user's words to a request, and to the targets that fit it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.config import LOCAL
from orchestrator.model.errors import InputError, nearest
from orchestrator.model.plan import Request
from orchestrator.model.settings import Config, RpmSettings, TargetSettings
from orchestrator.model.units import some

_GIT = re.compile(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:")
_MODULE = re.compile(r"\w[\w+.-]*/\d[\w+.-]*")
_RPM = (".spec", ".src.rpm")
_EASYBUILD = (".eb", ".yml", ".yaml")


def request(
    recipes: Sequence[str | os.PathLike[str]],
    targets: Sequence[str] = (),
    options: Sequence[str] = (),
    rebuild: Sequence[str] = (),
    rpm_with: Sequence[str] = (),
    rpm_without: Sequence[str] = (),
    config: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    skip_blocked: bool = False,
    baseline: str | None = None,
) -> Request:
    # With --from-pr and the like, EasyBuild finds the recipes itself.
    if not recipes and not any(word.startswith("--from-") for word in words(options)):
        raise InputError(
            "Name at least one recipe",
            "--rebuild takes a module's name, as in: zlib-1.3.1.eb --rebuild zlib"
            if rebuild
            else "That is an easyconfig, an easystack, a spec or a folder, before any --.",
        )
    return Request(
        recipes=_located([os.fspath(recipe) for recipe in recipes]),
        cwd=os.getcwd(),
        targets=words(targets),
        options=words(options),
        environment={name: value for name, value in os.environ.items() if name.startswith("EASYBUILD_")},
        rebuild=words(rebuild),
        rpm_with=words(rpm_with),
        rpm_without=words(rpm_without),
        config=os.fspath(config) if config else None,
        jobs=job_limit(jobs),
        baseline=baseline,
        skip_blocked=skip_blocked,
    )


def job_limit(jobs: int | None) -> int | None:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs cannot be {jobs}", "Give a whole number of 1 or more.")
    return jobs


def words(given: Sequence[str]) -> tuple[str, ...]:
    """To the type checker one string is a sequence of strings too."""
    return (given,) if isinstance(given, str) else tuple(given)


def _located(given: Sequence[str]) -> tuple[str, ...]:
    """Files and folders become absolute paths. A bare name is left for EasyBuild's robot path."""
    found = []
    for word in given:
        path = os.path.expanduser(word)
        if word.endswith(".toml"):
            raise InputError(f"{word} is a configuration, not a recipe", f"Give it as --config {word}")
        if word and os.path.exists(path):
            found.append(os.path.abspath(path))
        elif _GIT.match(word) or (
            word and os.sep not in word and not word.endswith((*_RPM, ".yml", ".yaml"))
        ):
            found.append(word)
        elif _is_module(word):
            raise InputError(
                f'"{word}" looks like a module', f"Name its easyconfig, as in {word.replace('/', '-')}.eb"
            )
        else:
            folder, name = os.path.split(path.rstrip(os.sep))
            siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
            raise InputError(
                f'There is no file or folder "{word}"', nearest(name, siblings) or "Check the path."
            )
    return tuple(dict.fromkeys(found))


def _is_module(word: str) -> bool:
    named = _MODULE.fullmatch(word) and not word.endswith(_RPM + _EASYBUILD)
    return bool(named) and not os.path.isdir(os.path.dirname(word))


def _is_rpm(recipe: str) -> bool:
    if not os.path.isdir(recipe):
        return recipe.endswith(_RPM) or bool(_GIT.match(recipe))
    names = [name for _, _, names in os.walk(recipe) for name in names]
    if not any(name.endswith(_RPM + _EASYBUILD) for name in names):
        raise InputError(f"{recipe} holds no recipe", "Give a folder with .eb, .spec or .src.rpm files.")
    return any(name.endswith(_RPM) for name in names) and not any(name.endswith(".eb") for name in names)


def chosen_targets(request: Request, config: Config) -> dict[str, TargetSettings]:
    kinds = {_is_rpm(recipe): recipe for recipe in request.recipes}
    if len(kinds) > 1:
        raise InputError(
            f"{Path(kinds[True]).name} is for RPM and {Path(kinds[False]).name} is for EasyBuild",
            "Submit each kind in a run of its own.",
        )
    rpm = True in kinds
    if rpm and request.options:
        raise InputError(
            "Options after -- do not apply to RPM builds", "Use --with and --without for switches."
        )
    if not rpm and (request.rpm_with or request.rpm_without):
        raise InputError("--with and --without apply only to RPM builds", "Put EasyBuild's options after --.")
    targets = named_targets(request.targets, config, rpm=rpm)
    for target in targets.values():
        if bool(target.rpm) != rpm:
            raise InputError(
                f'The target "{target.name}" does not build this kind of recipe',
                f"Choose a target {'with' if rpm else 'without'} an `rpm` table.",
            )
    return targets


def named_targets(names: Sequence[str], config: Config, *, rpm: bool) -> dict[str, TargetSettings]:
    """With no names, the one target that fits."""
    fitting = [name for name, target in config.targets.items() if bool(target.rpm) == rpm]
    implicit = TargetSettings(LOCAL, (LOCAL,), rpm=RpmSettings() if rpm else None)
    if not names and len(fitting) > 1:
        raise InputError(
            f"Several targets fit: {some(fitting)}", f"Choose with --target, as in --target {fitting[0]}"
        )
    if not names and not fitting and config.targets:
        table = "[targets.NAME.rpm]" if rpm else "[targets.NAME]"
        raise InputError(
            f"{config.path} has no target for these recipes", f"Add {table}, or use --target local."
        )
    available = {LOCAL: implicit} | config.targets
    for name in names:
        if name not in available:
            fix = nearest(name, available) or f"The targets are: {some(list(available), 20)}."
            raise InputError(f'There is no target "{name}"', fix)
    return {name: available[name] for name in names or fitting or [LOCAL]}
