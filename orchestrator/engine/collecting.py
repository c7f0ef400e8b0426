"""An attempt's folder on this machine: its description, its logs as they grow, and its results."""

import contextlib
import gzip
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from orchestrator.agent import files
from orchestrator.model.attempt import Ending
from orchestrator.model.errors import HostError, InputError
from orchestrator.model.protocols import Host, Job, Work
from orchestrator.model.units import size_text

from .messages import Ended
from .ports import Site

BACKEND_LOG = "backend.log"
_OURS = {BACKEND_LOG, "build.info", "success"}


def log(directory: Path, text: str) -> None:
    """Our own account of the attempt, as Copr's backend keeps one."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / BACKEND_LOG).open("a", encoding="utf-8", errors="replace") as file:
        file.write(f"[{time.strftime('%Y-%m-%d %H:%M:%SZ', time.gmtime())}] {text}\n")


def describe(work: Work, job: Job, hostname: str) -> None:
    grant = work.attempt.grant
    fields = {
        "build_id": work.attempt.token,
        "builder_ip": hostname,
        "run": work.run,
        "build": work.build.name,
        "target": work.build.target,
        "host": work.attempt.host,
        "directory": work.host_directory,
        "cores": grant.cores,
        "memory": size_text(grant.memory),
        "gpus": ",".join(gpu.device for gpu in grant.devices) if grant.devices else grant.gpus or "",
        "command": shlex.join(job.command),
    }
    log(work.directory, f"launching attempt {work.attempt.number} on {work.attempt.host}")
    text = "".join(f"{key}={value}\n" for key, value in fields.items())
    (work.directory / "build.info").write_text(text, "utf-8", "replace")


def pull_log(work: Work, host: Host) -> str:
    """Returns the end of the log, if it has grown."""
    path = work.directory / work.plan.log_name
    work.directory.mkdir(parents=True, exist_ok=True)
    if not host.download(f"{work.host_directory}/{work.plan.log_name}", path):
        return ""
    return files.read(str(path), max(0, path.stat().st_size - 65536), -1).decode(errors="replace")


def collect(work: Work, ending: Ending, site: Site) -> Ended:
    """Repeatable, as long as the attempt's end is not in the journal."""
    builder = site.builder(work.build.target)
    _pull_results(work, site.host(work.attempt.host))
    try:
        ending = builder.accept(work, ending)
    except (InputError, HostError) as error:
        ending = replace(ending, success=False, reason="unverified", message=error.in_full)
    # It may quote a file name that is not UTF-8, which the journal cannot hold.
    ending = replace(ending, message=ending.message.encode(errors="replace").decode())
    return Ended(
        work, ending, None if ending.success else site.diagnose(builder.logs(work.directory), ending)
    )


def _pull_results(work: Work, host: Host) -> None:
    results, names = f"{work.host_directory}/results", []
    with _despite_faults(work, work.plan.log_name):
        pull_log(work, host)
    with _despite_faults(work, "the results"):
        names = host.call("files.walk", folder=results)
    for name in names:
        if name not in _OURS and name != work.plan.log_name and ".." not in Path(name).parts:
            path = work.directory / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            with _despite_faults(work, name):
                host.download(f"{results}/{name}", path)


@contextlib.contextmanager
def _despite_faults(work: Work, what: str) -> Iterator[None]:
    """The host's copies are about to be removed, so one that cannot be read must not cost the others."""
    try:
        yield
    except HostError as error:
        log(work.directory, f"{what} could not be collected: {error}")


def mark(directory: Path, ending: Ending) -> None:
    if ending.success:
        (directory / "success").write_text("done")
    else:
        (directory / "success").unlink(missing_ok=True)


def pack(directory: Path) -> None:
    """Gzip an ended attempt's logs. Ours goes last, so while it is plain there is still work to do."""
    for path in sorted(directory.glob("*.log"), key=lambda path: path.name == BACKEND_LOG):
        draft = path.with_name(f"{path.name}.gz.new")
        level = 1 if path.stat().st_size > 1 << 26 else 6
        try:
            with path.open("rb") as plain, draft.open("wb") as raw:
                with gzip.GzipFile(path.name, "wb", level, raw) as packed:
                    shutil.copyfileobj(plain, packed, 1 << 20)
                raw.flush()
                os.fdatasync(raw.fileno())
            draft.rename(path.with_name(f"{path.name}.gz"))
        finally:
            draft.unlink(missing_ok=True)
        path.unlink()
