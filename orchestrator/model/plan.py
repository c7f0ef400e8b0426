"""What the user asked for, and the builds that it comes to."""

from typing import Any

from msgspec import Struct

from .diagnosis import Category
from .resources import Platform


class Request(Struct, frozen=True, omit_defaults=True):
    recipes: tuple[str, ...]  # absolute paths on this machine, URLs, or bare names
    cwd: str
    targets: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # the words after `--`
    environment: dict[str, str] = {}  # the shell's EASYBUILD_* variables
    rebuild: tuple[str, ...] = ()
    rpm_with: tuple[str, ...] = ()
    rpm_without: tuple[str, ...] = ()
    config: str | None = None
    jobs: int | None = None
    baseline: str | None = None
    skip_blocked: bool = False


def build_key(target: str, name: str) -> str:
    return f"{target}:{name}"


class Build(Struct, frozen=True, omit_defaults=True):
    name: str
    target: str
    recipe: str
    needs: tuple[str, ...] = ()  # builds of the same target
    uses: tuple[str, ...] = ()  # what it needs that is there already
    requested: bool = False
    rebuild: bool = False
    software: str = ""  # the name without versions, under which estimates carry over
    digest: str = ""  # equal for equal inputs
    inputs: dict[str, str] = {}  # each input file's name and hash, to say what changed
    downloads: tuple[str, ...] = ()  # sources to fetch before it starts
    cores: int | None = None  # a parallelism that the request fixes
    max_cores: int | None = None
    details: dict[str, Any] = {}  # the builder's own

    @property
    def key(self) -> str:
        return build_key(self.target, self.name)


class Problem(Struct, frozen=True):
    """A preflight finding. With no `build` it concerns the whole target."""

    build: str | None
    category: Category
    blocking: bool
    message: str
    fix: str
    target: str = ""


class TargetPlan(Struct, frozen=True, omit_defaults=True):
    target: str
    builds: tuple[Build, ...]
    log_name: str  # the live log's name in an attempt's directory
    installed: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    changed: tuple[str, ...] = ()  # installed, and its recipe differs from the one that we built
    affected: dict[str, tuple[str, ...]] = {}  # for each rebuild, what is installed and depends on it
    notes: tuple[str, ...] = ()
    isolated: bool = False  # attempts write only to their own directories, so they may move at once
    platform: Platform | None = None
    details: dict[str, Any] = {}  # the builder's own
