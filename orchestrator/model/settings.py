"""The configuration, as `config` reads it. A field here is a key in the file; a float is a duration."""

from typing import Literal

from msgspec import Struct

from .resources import Rule

# An option of eb or sbatch: true is a bare flag, and a list is joined as that program expects.
Option = str | bool | tuple[str, ...]


class HostSettings(Struct, frozen=True):
    name: str
    ssh: str | None = None
    ssh_config: str | None = None
    transport: Literal["auto", "paramiko", "openssh"] = "auto"
    setup: str = ""
    workdir: str | None = None
    jobs: int | None = None
    cores: int | None = None  # with `memory`: the share of the host that builds may use
    memory: int | None = None
    offline: bool = False
    silence: float = 30  # how long a connection may say nothing
    allocate: str | None = None
    release: str | None = None
    slurm: dict[str, str] | None = None  # a bare flag has the value ""
    resolve_on: Literal["auto", "login", "compute"] = "auto"
    reuse_jobs: bool = True


class RpmSettings(Struct, frozen=True):
    chroot: str | None = None
    repo: str | None = None
    repos: tuple[str, ...] = ()
    base_packages: tuple[str, ...] = ("rpm-build",)
    network: bool = False
    bootstrap: dict[str, str] = {}  # a package, and the switch that its first pass is built with
    macros: dict[str, str] = {}  # defined for planning and building alike
    host_repos: bool = True  # without `chroot`: whether the host's own repositories are used too
    releasever: str | None = None  # without `chroot`: dnf's $releasever, if not the host's


class TargetSettings(Struct, frozen=True):
    name: str
    hosts: tuple[str, ...] = ()
    easybuild: dict[str, Option] = {}
    rpm: RpmSettings | None = None


class EventSettings(Struct, frozen=True):
    webhook: str | None = None
    command: str | None = None


class Config(Struct, frozen=True):
    path: str | None = None
    hosts: dict[str, HostSettings] = {}
    targets: dict[str, TargetSettings] = {}
    rules: tuple[Rule, ...] = ()
    events: EventSettings = EventSettings()
    diagnosis_rules: tuple[str, ...] = ()
    give_up_after: float = 300  # how long to wait when only hosts out of reach hold up the run
    stall_after: float = 1800
    retry_wait: float = 10  # the first back-off
