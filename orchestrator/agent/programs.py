"""Runs an agent module in a process of its own: under another Python, or on a compute node."""

import json
import os
import sys
from typing import Any, Callable, Dict, List, Optional

from . import Refusal, commands, loader

_ANSWER = "\norchestrator-answer:"


def ask(
    python: List[str],
    module: str,
    question: Dict[str, Any],
    environment: Optional[Dict[str, Optional[str]]] = None,
    cwd: Optional[str] = None,
) -> Any:
    """`python` is the command that starts an interpreter. The module's `main` calls `answer`."""
    data = loader.for_boot(loader.own_program(module)) + json.dumps(question).encode()
    result = commands.run([*python, "-c", loader.BOOT], data, environment, cwd)
    _, found, text = result["out"].rpartition(_ANSWER)
    if not found:
        said = (result["err"].strip() or result["out"].strip()).splitlines()
        raise OSError(f"{module} ended with status {result['status']}: " + " ".join(said[-3:]))
    reply = json.loads(text.partition("\n")[0])
    if "refusal" in reply:
        raise Refusal(reply["refusal"], reply["fix"])
    return reply["result"]


def answer(function: Callable[[Dict[str, Any]], Any]) -> None:
    """Hooks and recipes may print, so the answer stands behind a marker."""
    # `python -c` would import from the working directory, where users keep their own files.
    sys.path[:] = [path for path in sys.path if path]
    try:
        reply = {"result": function(json.loads(sys.stdin.buffer.read()))}
    except Refusal as refusal:
        reply = {"refusal": str(refusal), "fix": refusal.fix}
    sys.stdout.flush()
    with open(1, "wb") as output:
        output.write(f"{_ANSWER}{json.dumps(reply)}\n".encode())
    os._exit(0)  # freeing thousands of parsed recipes takes time
