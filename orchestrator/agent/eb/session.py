"""EasyBuild, configured as `eb` would be, in a process that leaves nothing behind."""

import contextlib
import gc
import glob
import io
import os
import re
import tempfile
import traceback
from typing import Any, Callable, Dict, Iterator, List, Optional

from .. import Refusal, files, programs
from . import options as words
from .problems import host_label
from .shortcuts import replace_everywhere


class Session:
    """EasyBuild's configuration is global, so a process has one."""

    def __init__(self, question: Dict[str, Any], scratch: str) -> None:
        from easybuild.tools import config, options

        cwd = os.path.expanduser(question["cwd"])
        os.chdir(cwd if os.access(cwd, os.X_OK) else "/")
        self.scratch = scratch
        self.host = host_label(question.get("host", ""))
        variables = words.settle_variables(question.get("defaults", {}), cwd)
        self.variables = {
            name: variables[name] for name in variables.keys() - question.get("wrapper_variables", ())
        }
        self.variables.update(words.restore_shell(question.get("shell", {})))
        self.shell = words.shell()
        given = [
            word
            for base, part in question["words"]
            for word in words.anchored(part, os.path.expanduser(base))
        ]
        options.check_root_usage = lambda **_: None  # only building as root is unwise
        ours = ["--tmpdir=" + scratch, "--disable-logtostdout", "--output-style=basic"]
        anchors = _adjust_configuration(question.get("spare_site_files", {}))
        with _option_errors():
            parsed, settings = options.set_up_configuration(
                [*question.get("wrapper_words", ()), *given, *ours], logfile=os.devnull, silent=True
            )
        self.options = parsed.options
        # Whether anything but our words and variables may have set an option.
        self.configured_elsewhere = bool(
            parsed.configfile_parser.sections() or question.get("wrapper_variables")
        )
        self.given = words.named(given + anchors, parsed.parser)
        self.build_specs, self.robot_path = settings[0], config.build_option("robot_path")
        self.tweaking, self.tweaked_paths = settings[6] and settings[0], settings[8]
        config.update_build_option("check_osdeps", False)  # preflight asks, once for each package
        config.update_build_option("silent", True)
        self.tool = _share_tool()
        _skip_byte_order_marks()
        self.objection = ""  # why eb would refuse to start with the modules that are loaded
        self.hooks: Dict[str, Any] = {}

    def option(self, name: str) -> Any:
        return words.value_of(self.options, name)

    def start_hooks(self) -> None:
        """The start hook may change the configuration."""
        from easybuild.tools import config, hooks

        try:
            self.hooks = hooks.load_hooks(self.options.hooks)
            hooks.run_hook(hooks.START, self.hooks)
        except (Exception, SystemExit) as error:
            raise Refusal(f"the hooks in {self.options.hooks} fail: {explain(error)}") from None
        self.robot_path = config.build_option("robot_path")
        try:
            self.tool.check_loaded_modules()  # the site may have eb unload them
        except Exception as error:
            self.objection = explain(error).partition(" This is not recommended")[0]


def _adjust_configuration(spares: Dict[str, List[str]]) -> List[str]:
    """Put frozen copies in the place of hooks and the like that are gone, wherever they were configured.

    The result fills, when eb reads its options, with words that make the remaining relative paths absolute.
    """
    from easybuild.tools.options import EasyBuildOptions

    postprocess = EasyBuildOptions.postprocess
    anchors: List[str] = []

    def adjusted(parsed: Any) -> None:
        for name, copies in spares.items():
            present = [path for path in listed(words.value_of(parsed.options, name)) if glob.glob(path)]
            if copies:
                value = [*present, *copies] if name in words.LISTS else [*present, *copies][0]
                setattr(parsed.options, name.replace("-", "_"), value)
        anchors.extend(words.left_relative(parsed.options))
        postprocess(parsed)

    EasyBuildOptions.postprocess = adjusted
    return anchors


def _share_tool() -> Any:
    """eb makes a new modules tool, which starts a shell, for every recipe that it parses."""
    from easybuild.tools import modules

    from .modules import planning_tool

    tool, original = planning_tool(), modules.modules_tool
    replace_everywhere(original, lambda *_, **__: tool)
    return tool


def _skip_byte_order_marks() -> None:
    """eb fails on one in a recipe. The frozen copies, which it builds from, have none."""
    from easybuild.tools import filetools

    read = filetools.read_file

    def read_file(path: str, *arguments: Any, **more: Any) -> Any:
        text = read(path, *arguments, **more)
        return text.lstrip("\ufeff") if isinstance(text, str) else text

    replace_everywhere(read, read_file)


def _nearest_option(word: str) -> str:
    import difflib

    from easybuild.tools.options import EasyBuildOptions

    EasyBuildOptions.postprocess = lambda _: None  # only the names are wanted
    bare = EasyBuildOptions(go_args=[], go_useconfigfiles=False, envvar_prefix="NO_VARIABLES")
    close = difflib.get_close_matches(word, bare.parser._long_opt, n=1, cutoff=0.75)
    return f"Did you mean {close[0]}? " if close else ""


@contextlib.contextmanager
def _option_errors() -> Iterator[None]:
    fix = "Check the words after `--`, the target's `easybuild` table and the EASYBUILD_* variables."
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            yield
    except SystemExit:
        lines = said.getvalue().strip().splitlines() or ["they make eb print something and stop"]
        why = lines[-1].split("error: ")[-1]
        fix = _nearest_option(why.split()[-1]) + fix if why.startswith("no such option") else fix
        raise Refusal("EasyBuild does not take its options: " + why, fix) from None
    except Exception as error:
        raise Refusal("EasyBuild does not take its options: " + explain(error), fix) from None


def explain(error: BaseException) -> str:
    message = getattr(error, "msg", None) if type(error).__name__ == "EasyBuildError" else None
    text = " ".join(str(message or f"{type(error).__name__}: {error}").split())
    line = _line_in_recipe(error)
    # eb takes the line from the frame below its own, and that is ours.
    return re.sub(r"( \(<string>, line \d+\))? \(line \d+\)$", f" (line {line})", text) if line else text


def _line_in_recipe(error: Optional[BaseException]) -> Optional[int]:
    while error:
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == "<string>":
                return line
        if isinstance(error, SyntaxError):
            return error.lineno
        error = error.__context__
    return None


def serve(function: Callable[[Dict[str, Any], str], Dict[str, Any]]) -> None:
    """A program's `main`. `function` gets the question and a temporary folder."""

    def answer(question: Dict[str, Any]) -> Dict[str, Any]:
        gc.disable()  # parsed recipes live to the end, and looking through them takes a third of the time
        scratch = tempfile.mkdtemp(prefix="orchestrator-")
        tempfile.tempdir = scratch
        try:
            return function(question, scratch)
        finally:
            files.remove(scratch)

    programs.answer(answer)


def listed(value: Any) -> List[str]:
    return [value] if isinstance(value, str) else list(value or ())
