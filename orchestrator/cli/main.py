"""The entry point: runs one command, and turns whatever ends it into a message and an exit status."""

import contextlib
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from orchestrator.model.errors import OrchestratorError

from . import arguments, terminal

# Each is a function of that name, in this module of the package.
_MODULES = {
    "plan": "planning",
    "submit": "driving",
    "resume": "driving",
    "cancel": "driving",
    "status": "status",
    "runs": "status",
    "report": "status",
    "prune": "status",
    "logs": "logs",
    "diagnose": "diagnosing",
    "hosts": "hosts",
    "init": "hosts",
    "version": "about",
    "completion": "about",
}


def run(words: Sequence[str]) -> int:
    try:
        given = arguments.parse(words)
        module = importlib.import_module(f"{__package__}.{_MODULES[given.command]}")
        status: int = getattr(module, given.command)(given)
        sys.stdout.flush()
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OrchestratorError as error:
        return _complain(words, error.message, error.fix, error.exit_status)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _complain(
            words, cause, "Check that path, its permissions and the free space, and try again.", 3
        )
    return status


def _complain(words: Sequence[str], message: str, fix: str, status: int) -> int:
    with contextlib.suppress(OSError):
        terminal.complain(message, fix)
        if "--json" in words:
            terminal.print_json({"error": message, "fix": fix})
    return status


def main() -> None:
    gc.set_threshold(50_000)  # by default a large run's state is searched for cycles again and again
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for how in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(how) != signal.SIG_IGN:  # nohup keeps its meaning
            signal.signal(how, signal.default_int_handler)
    status = run(sys.argv[1:])
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # A transfer or a gzip may still be going. Both are safe to cut, and neither may delay a Ctrl-C.
    os._exit(status)
