"""What to say about a word that is no command or option of ours. Most of them are habits from eb."""

from collections.abc import Collection, Mapping

from orchestrator.model.errors import nearest

_ROBOT = "Missing dependencies are always built. To add a folder of recipes: -- --robot=FOLDER"
_MISSING = "`orchestrator plan RECIPE` lists what is missing."
_DRY_RUN = "`orchestrator submit RECIPE --dry-run` checks everything and builds nothing."
REBUILD = "Name the recipe, and the module to build again: orchestrator submit zlib-1.3.1.eb --rebuild zlib"
_HABITS = {
    "-r": _ROBOT,
    "--robot": _ROBOT,
    "-M": _MISSING,
    "--missing": _MISSING,
    "--missing-modules": _MISSING,
    "-D": _DRY_RUN,
    "--dry-run": _DRY_RUN,
    "-f": REBUILD,
    "--force": REBUILD,
    "--easystack": "Name the easystack like any recipe: orchestrator submit stack.yml",
    "--job": "For Slurm, give the host a `slurm` table. For builds at once: --jobs N",
}


def for_command(word: str, commands: Collection[str]) -> str:
    if word in ("build", "install") or "." in word:
        return f"To build: orchestrator submit {word if '.' in word else 'RECIPE'}"
    return nearest(word, commands) or f"Choose from: {', '.join(commands)}."


def for_option(word: str, command: str | None, options: Mapping[str, Collection[str]]) -> str:
    """`options` has those of each command."""
    name, building = word.partition("=")[0], command in ("plan", "submit")
    if name in options.get(command or "", ()):
        return f"Put it after the command: orchestrator {command} {word}"
    if building and name in _HABITS:
        return _HABITS[name]
    if owners := [other for other, known in options.items() if name in known]:
        return f"It belongs to: {', '.join(owners)}."
    close = nearest(name, options.get(command or "", ()))
    if building or command == "resume":
        return f"{close} EasyBuild's own options go after --, as in: -- {word}".strip()
    return close or f"See: orchestrator {f'{command} ' if command else ''}--help"
