"""Which of eb's options planning uses up, and which are left for each build."""

import os
from typing import Any, Dict, Iterable, List, Tuple

from .. import Refusal

_PATHS = {
    "buildpath": None,
    "configfiles": ",",
    "containerpath": None,
    "external-modules-metadata": ",",
    "failed-install-build-dirs-path": None,
    "failed-install-logs-path": None,
    "hooks": None,
    "include-easyblocks": ",",
    "include-module-naming-schemes": ",",
    "include-toolchains": ",",
    "installpath": None,
    "installpath-data": None,
    "installpath-modules": None,
    "installpath-software": None,
    "locks-dir": None,
    "modules-footer": None,
    "modules-header": None,
    "packagepath": None,
    "prefix": None,
    "robot": ":",
    "robot-paths": ":",
    "sourcepath": ":",
    "sourcepath-data": ":",
    "tmpdir": None,
}
LISTS = [name for name, separator in _PATHS.items() if separator]
# Files that shape every build. Each build gets the run's frozen copies.
INPUTS = (
    "hooks",
    "include-easyblocks",
    "include-module-naming-schemes",
    "include-toolchains",
    "modules-header",
    "modules-footer",
    "external-modules-metadata",
)
# They choose or change recipes, which are then frozen as chosen.
_CHOOSING = (
    *("amend", "filter-ecs", "from-commit", "from-pr", "only-blocks"),
    *("software", "software-name", "software-version", "toolchain", "toolchain-name", "toolchain-version"),
    *("include-easyblocks-from-commit", "include-easyblocks-from-pr"),
)
# eb applies these to the recipes that it is given, and not to their dependencies.
PER_BUILD = ("force", "hidden", "rebuild", "set-default-module")
_OURS = ("color", "job", "output-style", "parallel", "robot", "robot-paths", "tmp-logdir")

_DRY = "Use `orchestrator plan` or `orchestrator submit --dry-run`."
_REFUSED = {
    **dict.fromkeys(("dry-run", "dry-run-short", "extended-dry-run", "missing-modules"), _DRY),
    **dict.fromkeys(("check-conflicts", "dep-graph"), _DRY),
    "easystack": "Name the easystack file before `--`, as a recipe.",
    **dict.fromkeys(
        (
            *("bwrap", "check-contrib", "check-style", "containerize", "copy-ec", "create-index"),
            *("dump-env-script", "fetch", "fix-deprecated-easyconfigs", "inject-checksums"),
            *("inject-checksums-to-json", "install-latest-eb-release", "last-log", "list-installed-software"),
            *("list-software", "new-branch-github", "new-pr", "preview-pr", "regtest", "review-pr"),
            *("sanity-check-only", "search", "search-filename", "search-short", "show-ec", "stop"),
            *("update-branch-github", "update-pr", "upload-test-report"),
        ),
        "Run eb itself for that.",
    ),
}


def value_of(options: Any, name: str) -> Any:
    """None also where this EasyBuild has no such option."""
    return getattr(options, name.replace("-", "_"), None)


def _absolute(name: str, value: str, cwd: str) -> str:
    separator = _PATHS[name]
    paths = value.split(separator) if separator else [value]
    # An empty entry stands for eb's default.
    paths = [path and os.path.normpath(os.path.join(cwd, os.path.expanduser(path))) for path in paths]
    return (separator or "").join(paths)


def anchored(words: List[str], cwd: str) -> List[str]:
    """With absolute paths, since builds run in other folders."""
    pairs = (word[2:].partition("=")[::2] for word in words)
    return [
        f"--{name}={_absolute(name, value, cwd)}" if name in _PATHS and value else word
        for word, (name, value) in zip(words, pairs)
    ]


def left_relative(options: Any) -> List[str]:
    """Words for the relative paths that configuration files hold. Ask before eb makes some absolute."""
    found = []
    for name, separator in _PATHS.items():
        value = value_of(options, name)
        paths = [value] if isinstance(value, str) else list(value or ()) if value is not True else []
        if not all(map(os.path.isabs, paths)) and name != "configfiles":
            found.append(f"--{name}={(separator or '').join(map(os.path.abspath, paths))}")
    return found


def restore_shell(earlier: Dict[str, str]) -> Dict[str, str]:
    """A run may be resumed from a shell that lacks the first one's modules. Returns what was put back."""
    restored = {name: value for name, value in earlier.items() if name not in os.environ}
    now = os.environ.get("MODULEPATH", "").split(":")
    lost = [path for path in earlier.get("MODULEPATH", "").split(":") if path and path not in now]
    if lost:
        restored["MODULEPATH"] = ":".join(filter(None, now + lost))
    os.environ.update(restored)
    return restored


def shell() -> Dict[str, str]:
    return {
        name: os.environ[name] for name in ("MODULEPATH", "LMOD_CMD", "MODULES_CMD") if name in os.environ
    }


def _option_of(variable: str) -> str:
    return variable[len("EASYBUILD_") :].lower().replace("_", "-")


def settle_variables(defaults: Dict[str, str], cwd: str) -> Dict[str, str]:
    """Complete our EASYBUILD_* variables, and return them."""
    variables = {
        **defaults,
        **{name: os.environ[name] for name in os.environ if name.startswith("EASYBUILD_")},
    }
    for variable, value in variables.items():
        if _option_of(variable) in _PATHS and value.lower() not in (
            "",
            "0",
            "1",
            "true",
            "false",
            "yes",
            "no",
        ):
            variables[variable] = _absolute(_option_of(variable), value, cwd)
    os.environ.update(variables)
    return variables


def adopt(planned: Dict[str, str]) -> None:
    """The variables that planning had, for a build. Those that the host's set-up gives each job stay."""
    for name, value in planned.items():
        own, option = os.environ.get(name), _option_of(name)
        if own is None or name == "MODULEPATH" or (option in _PATHS and _absolute(option, own, "/") != own):
            os.environ[name] = value


def _used_up(name: str) -> bool:
    return name.startswith("try-") or name in (*_CHOOSING, *INPUTS, *PER_BUILD, *_OURS)


def used_up_variables(names: Iterable[str]) -> List[str]:
    return [name for name in names if name.startswith("EASYBUILD_") and _used_up(_option_of(name))]


def named(words: List[str], parser: Any) -> List[Tuple[str, List[str]]]:
    """Each option's words behind its full name: eb also takes short and abbreviated names."""
    found: List[Tuple[str, List[str]]] = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        spelled = parser._match_long_opt(word.partition("=")[0]) if word.startswith("--") else word[:2]
        option = parser.get_option(spelled)
        if not option:
            raise Refusal(f"`{word}` after `--` is not an option of eb", "Name recipes before `--`.")
        separate = option.takes_value() and (word == spelled or ("=" not in word and word.startswith("--")))
        takes_next = separate and rest and not (option.action.startswith("store_or") and rest[0][:1] == "-")
        found.append((option._long_opts[0][2:], [word, rest.pop(0)] if takes_next else [word]))
    return found


def refuse_other_work(options: Any, given: List[Tuple[str, List[str]]]) -> None:
    for name, fix in _REFUSED.items():
        if value_of(options, name):
            raise Refusal(f"with --{name}, eb would do something other than install modules", fix)
    if options.job and "job" in dict(given):
        raise Refusal("--job is eb's own way to use Slurm", "Give the host a `slurm` table instead.")


def for_builds(given: List[Tuple[str, List[str]]]) -> List[str]:
    return [word for name, words in given if not _used_up(name) for word in words]


def shaping(given: List[Tuple[str, List[str]]]) -> List[str]:
    """Those that may change what a build makes, rather than where."""
    return for_builds([(name, words) for name, words in given if name not in _PATHS])
