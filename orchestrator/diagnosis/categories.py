"""What each category means for the user when no rule says anything more exact."""

from collections.abc import Iterable
from typing import NamedTuple

from orchestrator.model.diagnosis import Category, Diagnosis


class Standard(NamedTuple):
    summary: str
    advice: str  # fits any kind of build
    transient: bool = False


STANDARDS: dict[Category, Standard] = {
    "missing-dependency": Standard(
        "Something that the build needs is missing",
        "Add it to the recipe's dependencies, or build it first.",
    ),
    "download": Standard(
        "A download failed",
        "Try again later. If it keeps failing, check the address and the host's network or proxy.",
        transient=True,
    ),
    "checksum": Standard(
        "A file does not match its checksum",
        "Delete the file and fetch it again. If it still differs, find out why before changing the checksum.",
    ),
    "patch": Standard(
        "A patch does not apply",
        "Refresh the patch for this version of the source, or drop it if upstream has the change.",
    ),
    "configure": Standard(
        "Configuration failed",
        "Check the recipe's configure options and dependencies. The tool's own log, such as config.log, "
        "has the failed probe.",
    ),
    "compile": Standard(
        "Compilation failed",
        "Patch the source, or use compiler and dependency versions that it supports.",
    ),
    "link": Standard(
        "Linking failed",
        "Check that the library is a dependency, is on the link line and was built with the same toolchain.",
    ),
    "test": Standard(
        "Tests failed",
        "Run the failed tests by themselves. Fix them, or skip those known to be unreliable on this system.",
    ),
    "sanity-check": Standard(
        "The installation failed its sanity check",
        "Compare what was installed with what the recipe's sanity check expects.",
    ),
    "packaging": Standard(
        "The built files could not be installed or packaged",
        "Compare the files that the build produced with those that the recipe installs or lists.",
    ),
    "out-of-memory": Standard(
        "The build ran out of memory",
        "Build with fewer cores, or with more memory.",
        transient=True,
    ),
    "disk-full": Standard(
        "A disk or a quota is full",
        "Free some space, or move the build and temporary directories to a larger file system.",
        transient=True,
    ),
    "timeout": Standard(
        "The build ran out of time",
        "Allow more time or more cores. If the log had gone quiet, look for a hung command.",
        transient=True,
    ),
    "lock": Standard(
        "Another process holds a lock",
        "Wait for the other process. Remove the lock only when you are sure that its owner is gone.",
        transient=True,
    ),
    "permission": Standard(
        "Permission was refused",
        "Check the owner and mode of what was refused, and which account runs the build.",
    ),
    "gpu": Standard(
        "The GPU or its driver is unusable",
        "Check nvidia-smi or rocm-smi on that host, or build on another.",
        transient=True,
    ),
    "connection": Standard(
        "A host or a service could not be reached",
        "Check that it is up and reachable, then try again.",
        transient=True,
    ),
    "license": Standard(
        "A licence is missing or has not been accepted",
        "Accept the licence, or say where the licence file or server is.",
    ),
    "recipe": Standard(
        "The recipe, or the way that it was called, is wrong",
        "Correct the recipe or the option that the quoted line names.",
    ),
    "canceled": Standard("The build was canceled", "Start it again if that was not intended."),
    "unknown": Standard(
        "The build failed for a reason that no rule knows",
        "Read the log around the quoted line. A rule in diagnosis_rules can name this failure next time.",
    ),
    "none": Standard("The log shows no failure", ""),
}


def known(
    category: Category,
    summary: str,
    *,
    lines: Iterable[str] = (),
    captures: Iterable[str] = (),
    transient: bool | None = None,
) -> Diagnosis:
    """A diagnosis for an ending that is known from outside the log."""
    standard = STANDARDS[category]
    return Diagnosis(
        category=category,
        transient=standard.transient if transient is None else transient,
        summary=summary,
        advice=standard.advice,
        failure_lines=tuple(lines)[:3],
        failure_captures=tuple(captures),
    )
