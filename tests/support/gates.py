"""Builds that wait for the test."""

from pathlib import Path

from tests.support.lab import wait_for


def gate(lab, name="gate"):
    """A command that says that it has begun, and then waits for a file."""
    return f"echo $$ >> {lab.root}/{name}.begun; until [ -e {lab.root}/{name} ]; do sleep 0.1; done"


def begun(lab, name="gate"):
    path = lab.root / f"{name}.begun"
    return int(wait_for(lambda: path.exists() and path.read_text(), "the build to begin").split()[-1])


def gone(pid):
    status = Path(f"/proc/{pid}/stat")
    return not status.exists() or ") Z " in status.read_text()


def states(builds):
    return {name.partition("/")[0]: build["state"] for name, build in builds.items()}
