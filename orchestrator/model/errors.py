"""Failures that reach the user as a message and an exit status, never as a traceback."""

from collections.abc import Iterable


class OrchestratorError(Exception):
    """Names a cause and, where there is one, its fix."""

    exit_status = 2

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix

    @property
    def in_full(self) -> str:
        return f"{self.message}. {self.fix}" if self.fix else self.message


class InputError(OrchestratorError):
    """Bad arguments, configuration or recipes."""


class UnreachableError(OrchestratorError):
    """A host did not answer. Whatever was asked of it may or may not have happened."""

    exit_status = 3


class SilentError(UnreachableError):
    """The connection is open and nothing comes. It has had its time, so it is not tried again at once."""


class RefusedError(UnreachableError):
    """A login, a host key or the host's set-up was refused: trying again cannot help."""


class HostError(OrchestratorError):
    """A host answered, and could not do what was asked."""

    exit_status = 3


def nearest(word: str, choices: Iterable[str]) -> str:
    """A "Did you mean" sentence for a mistyped word, or nothing when no choice is close."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[matches[0]]}?" if matches else ""
