"""The commands and their options."""

import argparse
import os
from collections.abc import Sequence
from typing import Any, NoReturn

from orchestrator.model.errors import InputError, nearest

from . import hints

EXAMPLES = """\
examples:
  orchestrator plan PyTorch-bundle-1.13.1-foss-2022a-CUDA-11.7.0.eb    what is missing
  orchestrator submit stack.yml --dry-run                              what would stop it
  orchestrator submit stack.yml                                        build it
  orchestrator resume                                                  go on, after a crash or a fix

exit status: 0 done, 1 a build failed or is blocked, 2 bad input, 3 unfinished, 130 interrupted"""
_BUILDING = ("plan", "submit", "resume")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        fix = hints.REBUILD if message.startswith("argument --rebuild") else f"See: {self.prog} --help"
        raise InputError(message[:1].upper() + message[1:], fix)

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            fix = nearest(value, action.choices) or f"Choose from: {', '.join(action.choices)}."
            fix = hints.for_command(value, list(action.choices)) if action.dest == "command" else fix
            raise InputError(f'There is no {action.dest} "{value}"', fix)


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 10**9:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of 1 or more')
    return int(text)


def _run_names(**_: object) -> list[str]:
    from orchestrator.journal.store import Store

    return Store().names()


def _build() -> tuple[_Parser, dict[str, _Parser]]:
    raw = argparse.RawDescriptionHelpFormatter
    about = "Plan, check, build and resume EasyBuild and RPM stacks: here, over SSH or on Slurm."
    parser = _Parser(
        "orchestrator", description=about, epilog=EXAMPLES, formatter_class=raw, allow_abbrev=False
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    parser.add_argument("--config", metavar="FILE", help="the configuration file")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str, *examples: str, json: bool = True, run: bool = False) -> _Parser:
        epilog = "examples:\n" + "\n".join(
            f"  orchestrator {name} {example}".rstrip() for example in examples
        )
        if name in _BUILDING:
            epilog += "\n\nWords after -- are EasyBuild's own options."
        sub = commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, formatter_class=raw, allow_abbrev=False
        )
        sub.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help="the configuration file")
        if json:
            sub.add_argument("--json", action="store_true", help="print one JSON document")
        if run:
            action = sub.add_argument("run", nargs="?", metavar="RUN", help="the newest, if left out")
            vars(action)["completer"] = _run_names
        return sub

    def recipes(sub: _Parser) -> None:
        kinds = "an easyconfig, easystack, .spec, .src.rpm, folder, or git URL#COMMIT"
        sub.add_argument("recipes", nargs="*", metavar="RECIPE", help=kinds)
        many(sub, "--target", "T", "a target of the configuration")
        many(sub, "--rebuild", "NAME", "build it although it is installed; the old one stays if that fails")
        many(sub, "--with", "SWITCH", "turn an RPM build switch on", dest="rpm_with")
        many(sub, "--without", "SWITCH", "turn an RPM build switch off", dest="rpm_without")

    def many(sub: _Parser, option: str, metavar: str, purpose: str, **more: Any) -> None:
        sub.add_argument(option, action="append", default=[], metavar=metavar, help=purpose, **more)

    def flag(sub: _Parser, option: str, purpose: str, *short: str) -> None:
        sub.add_argument(*short, option, action="store_true", help=purpose)

    def driving(sub: _Parser) -> None:
        sub.add_argument("-j", "--jobs", type=_positive, metavar="N", help="builds at once")
        flag(sub, "--detach", "leave the controller running in the background")
        flag(sub, "--skip-blocked", "build all that preflight's blockers do not affect")
        sub.add_argument("--baseline", metavar="RUN", help="the run that failures are compared with")

    sub = command(
        "plan",
        "show what is missing, and in what order it would be built",
        "zlib-1.3.1.eb stack.yml",
        "stack.yml --why cuDNN",
        "stack.yml --graph plan.svg -- --minimal-toolchains",
    )
    recipes(sub)
    sub.add_argument("--why", metavar="NAME", help="show the chain that needs this module or package")
    sub.add_argument("--graph", metavar="FILE", help="write the graph as .svg or .dot")

    sub = command(
        "submit",
        "check, then build",
        "stack.yml --dry-run",
        "stack.yml --target a100 --target h100 --detach",
        "stack.yml -- --accept-eula-for=CUDA,cuDNN",
        "specs/ --without tests",
    )
    recipes(sub)
    flag(sub, "--dry-run", "show every blocker and the exact commands; build nothing")
    driving(sub)

    sub = command(
        "resume", "go on with a run, and retry what failed", "", "--recheck", "--take-over gpu2", run=True
    )
    driving(sub)
    flag(sub, "--recheck", "where only the sanity check failed, redo just the check and the module")
    many(sub, "--take-over", "HOST", "declare a silent host dead, so that its builds may run elsewhere")

    sub = command("status", "show a run", "", "--watch", run=True)
    flag(sub, "--watch", "follow it until it ends", "-w")
    flag(sub, "--all", "list every build, however many", "-a")

    command("runs", "list the runs, newest first", "")

    sub = command(
        "logs", "print a build's log", "PyTorch --follow", "zlib --attempt 1 --file easybuild", json=False
    )
    sub.add_argument("build", metavar="BUILD", help="its name, or enough of it")
    vars(sub.add_argument("--run", metavar="RUN", help="the newest, if left out"))["completer"] = _run_names
    sub.add_argument("--target", metavar="T", help="for a run with several")
    sub.add_argument("--attempt", type=_positive, metavar="N", help="the latest, if left out")
    flag(sub, "--follow", "keep printing, through retries, until the build ends", "-f")
    sub.add_argument("--file", metavar="NAME", help="another log of an ended attempt, such as easybuild")

    sub = command("cancel", "stop a run, or one build", "", "--build PyTorch", run=True)
    sub.add_argument("--build", metavar="BUILD", help="only this one; what needs it is blocked")

    sub = command("diagnose", "say why the build in a log failed", "builder-live.log.gz", "- < build.log")
    sub.add_argument("log", nargs="?", default="-", metavar="LOG", help="a file, or - for standard input")

    sub = command(
        "report", "write a report to share", "--format html --output run.html", json=False, run=True
    )
    sub.add_argument("--format", choices=["html", "markdown", "junit"], help="else by the output's suffix")
    sub.add_argument("-o", "--output", metavar="FILE", help="else standard output")

    command("hosts", "probe every host", "")

    sub = command(
        "init",
        "write a configuration from what is found",
        "",
        'gpu1 builder@gpu2 --setup "module load EasyBuild"',
        '"-p 2222 me@login1"',
        json=False,
    )
    sub.add_argument("hosts", nargs="*", metavar="SSH_HOST", help="what you would type after ssh")
    sub.add_argument(
        "--setup", default="", metavar="LINES", help="shell lines that make eb work on the hosts"
    )

    sub = command("prune", "remove old runs that have ended; history stays", "--older-than 30d", "--keep 5")
    sub.add_argument("--older-than", metavar="AGE", help="30d, unless --keep is given")
    sub.add_argument("--keep", type=int, metavar="N", help="spare the newest N runs")
    flag(sub, "--dry-run", "only list them")

    sub = command("completion", "print a shell's completion script", "bash >> ~/.bashrc", json=False)
    sub.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])
    return parser, commands.choices


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser, commands = _build()
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser)
    if words and words[0] == "help":
        words = [*words[1:2], "--help"]
    cut = words.index("--") if "--" in words else len(words)
    arguments, extra = parser.parse_known_args(words[:cut])
    arguments.options = tuple(words[cut + 1 :])
    if arguments.command is None and not extra:
        if not arguments.version:
            parser.print_help()
            parser.exit(2)
        arguments.command = "version"
    sub = commands.get(arguments.command, parser)
    building = arguments.command in ("plan", "submit")
    for word in extra:
        if word.startswith("-"):
            options = {name: list(each._option_string_actions) for name, each in commands.items()}
            raise InputError(
                f"There is no option {word} here", hints.for_option(word, arguments.command, options)
            )
        if not building:
            sub.error(f'"{word}" is one word too many')
        arguments.recipes.append(word)
    if arguments.options and arguments.command not in _BUILDING:
        sub.error("only plan, submit and resume take words after --")
    return arguments
