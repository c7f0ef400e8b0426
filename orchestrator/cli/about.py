"""`--version` and `completion`."""

from argparse import Namespace

from orchestrator import __version__


def version(_: Namespace) -> int:
    print(f"orchestrator {__version__}")
    return 0


def completion(given: Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["orchestrator"], shell=given.shell))
    return 0
