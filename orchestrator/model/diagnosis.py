"""Why an attempt failed."""

from typing import Literal

from msgspec import Struct

Category = Literal[
    "missing-dependency",
    "download",
    "checksum",
    "patch",
    "configure",
    "compile",
    "link",
    "test",
    "sanity-check",
    "packaging",
    "out-of-memory",
    "disk-full",
    "timeout",
    "lock",
    "permission",
    "gpu",
    "connection",
    "license",
    "recipe",
    "canceled",
    "unknown",
    "none",
]


class Diagnosis(Struct, frozen=True):
    category: Category
    transient: bool  # whether another attempt could help, perhaps with other resources or elsewhere
    summary: str
    advice: str = ""
    step: str = ""
    failure_lines: tuple[str, ...] = ()  # at most three, the decisive one first
    failure_captures: tuple[str, ...] = ()  # only what is specific to this failure
    failure_context: tuple[str, ...] = ()  # the commands that led to it

    def same_cause(self, other: "Diagnosis") -> bool:
        """Only specific captures make two failures the same; a generic line never does."""
        return self.cause is not None and self.cause == other.cause

    @property
    def cause(self) -> tuple[str, frozenset[str]] | None:
        return (self.category, frozenset(self.failure_captures)) if self.failure_captures else None
