"""How a build is expected to behave: as it did before, as a known giant does, or as most builds do."""

from collections.abc import Sequence

from orchestrator.model.attempt import Record
from orchestrator.model.plan import Build
from orchestrator.model.resources import Profile
from orchestrator.model.units import GIB, MIB

USUAL = Profile(serial=45, parallel=180, base_memory=GIB // 2, core_memory=GIB)

# Rough guesses for a build with no history: serial minutes, parallel core-hours, GiB for each core.
_GIANTS = {
    "gcccore gcc": (12, 3, 1),
    "llvm clang aocc rocm-llvm": (12, 12, 2),
    "rust": (20, 6, 2),
    "pytorch python-torch": (240, 30, 4),
    "tensorflow jax jaxlib": (60, 30, 4),
    "qt5 qt6": (15, 14, 2.5),
    "nodejs": (4, 3, 1.5),
    "magma nccl": (3, 4, 1.5),
    "trilinos paraview vtk openfoam root geant4 deal.ii": (10, 8, 2.5),
    "cp2k gromacs lammps quantumespresso psi4 libint": (20, 4, 2),
    "boost opencv arrow mesa bazel": (5, 1.5, 2),
    "openblas fftw scipy-bundle python openmpi r": (10, 0.7, 1),
    "r-bundle-cran r-bundle-bioconductor": (240, 4, 1),
    "perl-bundle-cpan python-bundle-pypi": (25, 0.3, 1),
}
GIANTS = {
    name: Profile(minutes * 60, hours * 3600, 2 * GIB, int(gibibytes * GIB), known=True)
    for names, (minutes, hours, gibibytes) in _GIANTS.items()
    for name in names.split()
}


def profile(build: Build, records: Sequence[Record]) -> Profile:
    """`records` are those of the build's software, oldest first."""
    whole = [record for record in records if record.success and not record.partial]
    if not whole:
        return GIANTS.get(build.software.casefold(), USUAL)
    best = max(
        reversed(whole),
        key=lambda record: (record.name == build.name, record.target == build.target, record.cores > 2),
    )
    return _fitted(best)


def _fitted(record: Record) -> Profile:
    # On one or two cores, perhaps shared, a build cannot show how much of it is parallel.
    parallel = (0.75 if record.cores <= 2 else 0.1) * record.cpu
    if record.cores > 1:
        parallel = max(parallel, (record.cpu - record.elapsed) / (1 - 1 / record.cores))
    parallel = min(parallel, 0.98 * record.elapsed * record.cores)
    return Profile(
        serial=max(0.1, record.elapsed - parallel / record.cores),
        parallel=parallel,
        base_memory=max(256 * MIB, record.peak_memory // 2),
        core_memory=int(0.8 * record.peak_memory / record.cores),
        known=True,
    )


def after_shortage(build: Build, records: Sequence[Record]) -> tuple[Record, Record | None] | None:
    """The last attempt that ran out of memory on this target, and the first that worked after it."""
    found: tuple[Record, Record | None] | None = None
    for record in records:
        if record.target != build.target:
            continue
        if record.diagnosis and record.diagnosis.category == "out-of-memory":
            found = record, None
        elif found and found[1] is None and record.success and not record.partial:
            found = found[0], record
    return found
