"""What hosts have, what builds want and what an attempt is given."""

from msgspec import Struct


class Gpu(Struct, frozen=True):
    vendor: str
    device: str  # what CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES takes
    model: str
    capability: str
    driver: str


class Platform(Struct, frozen=True):
    """What must match between machines that build into one tree."""

    os: str
    arch: str
    cpu: str
    cpu_features: tuple[str, ...] = ()


class HostFacts(Struct, frozen=True):
    hostname: str
    platform: Platform
    cores: int
    memory: int
    free_memory: int
    workdir: str
    workdir_writable: bool
    free_disk: int
    python: str


class Capacity(Struct, frozen=True):
    """On a queue, `cores`, `memory` and `gpus` are the most that one build can get."""

    cores: int
    memory: int
    usable_memory: int
    gpus: tuple[Gpu, ...] = ()
    jobs: int | None = None
    queue: bool = False
    whole: bool = False  # `cores` is all that the machine has, so no build can use more
    disposable: bool = False  # allocated on demand: after a fault its name stands for a new machine


class Rule(Struct, frozen=True, omit_defaults=True):
    """One `[[rules]]` table, or all that match a build, merged."""

    match: str = "*"
    target: str | None = None
    cores: int | None = None
    memory: int | None = None
    gpus: int | None = None
    timeout: float | None = None
    max_memory: int | None = None
    max_timeout: float | None = None
    hosts: tuple[str, ...] | None = None
    retry_tests: int | None = None
    unstable: bool | None = None
    slurm: dict[str, str] = {}


class Profile(Struct, frozen=True):
    """How a build is expected to behave: Amdahl's law for time, a line for memory."""

    serial: float
    parallel: float
    base_memory: int
    core_memory: int
    known: bool = False  # measured or a known giant, rather than a blind guess

    def seconds(self, cores: int) -> float:
        return self.serial + self.parallel / cores

    def cores_wasting(self, share: float) -> int:
        """The most cores with which idling through the serial part costs at most this share of its work."""
        return 1 + int(share * self.parallel / self.serial)

    def memory(self, cores: int) -> int:
        return self.base_memory + self.core_memory * cores


class Demand(Struct, frozen=True, omit_defaults=True):
    """All that placing one build depends on."""

    rule: Rule
    profile: Profile
    cores: int  # its share when the hosts are busy
    max_cores: int  # the most that it can use
    fixed: bool  # whether the user, or an earlier lack of memory, chose the cores
    priority: float  # expected seconds from its start to the end of its longest chain
    min_memory: int = 0


class Grant(Struct, frozen=True, omit_defaults=True):
    cores: int
    memory: int
    gpus: int = 0
    borrowed: int = 0  # those of its cores that are not set aside for it
    devices: tuple[Gpu, ...] = ()  # empty on a queue, which assigns its own
    hide_gpus: bool = False  # other builds of the run are promised them
    timeout: float | None = None  # the user's limit
    expected: float = 0
    time_limit: float = 0  # what to ask of a queue
    slurm: dict[str, str] = {}
    avoid_nodes: tuple[str, ...] = ()
    guessed: tuple[str, ...] = ()  # of "cores" and "memory", what a queue may lower to fit a partition
