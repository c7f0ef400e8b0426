"""Runs one attempt to its end, with or without a controller.

What it runs is a task: a module with
    run(supervision) -> None        returns only if the attempt earned its success; else raises Stop
    recover(directory, job) -> bool tidies up after a dead supervisor; False means "ask again later"
"""

import contextlib
import ctypes
import os
import shlex
import signal
import subprocess
import sys
import time
import traceback
from typing import Any, Callable, Dict, List, Optional

from . import attempts, commands, echoes, files, processes

BEAT_SECONDS = 5
GRACE_SECONDS = 5
FULL_SECONDS = 60
HANDOVER_SECONDS = 20
DISMISSED = "-"
_PR_SET_CHILD_SUBREAPER = 36
_SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1}


class Stop(Exception):
    """The attempt has failed. `reason` is empty when the log tells why."""

    def __init__(self, reason: str = "", message: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class Supervision:
    """What a task works with."""

    def __init__(self, directory: str, job: Dict[str, Any], me: Dict[str, Any]) -> None:
        self.directory = directory
        self.job = job
        self.spec: Dict[str, Any] = job["spec"]
        self.me = me
        self.results = self.path("results")
        self.ending: Dict[str, Any] = {"node": me["node"], "cpu": 0.0, "peak_memory": 0}
        # A task may set these: the size of output that bypasses the live log, and whether it may go on.
        self.activity: Callable[[], int] = lambda: 0
        self.entitled: Callable[[], bool] = lambda: True
        self.signaled = False
        self._log = os.open(self.path(job["log"]), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._activity = 0
        self._next_beat = 0.0
        self._note = ""
        self._full_until = 0.0
        self.start_clock()

    def path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def start_clock(self) -> None:
        """Time spent waiting for others counts neither against the timeout nor in history."""
        self._began = time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def was_full(self) -> bool:
        """Now or lately: room may be back by the time a build has failed, with nothing in its log."""
        with contextlib.suppress(OSError):
            if files.full(self.directory):
                self._full_until = time.monotonic() + FULL_SECONDS
        return time.monotonic() < self._full_until

    def say(self, text: str) -> None:
        self.was_full()
        with contextlib.suppress(OSError):
            os.write(self._log, f"[orchestrator] {text}\n".encode(errors="replace"))

    def note(self, text: str) -> None:
        """Shown beside the build's name, until replaced."""
        if text != self._note:
            self._note = text
            if text:
                self.say(text)
            with contextlib.suppress(OSError):
                files.replace(self.path("note"), text.encode(errors="replace"))

    def pause(self, seconds: float) -> None:
        """Wait, or less when a child ends. Raises Stop when the attempt must end."""
        received = signal.sigtimedwait(_SIGNALS, seconds)
        if os.path.exists(self.path("cancel")):
            raise Stop("canceled", "canceled by the user")
        if received and received.si_signo in (signal.SIGTERM, signal.SIGINT):
            self.signaled = True
            raise Stop("lost", "its supervisor was told to stop")
        if time.monotonic() >= self._next_beat:
            self._beat()

    def _beat(self) -> None:
        self._next_beat = time.monotonic() + BEAT_SECONDS
        if not os.path.exists(self.path("claim")):
            raise Stop("lost", "its directory was removed")
        if not self.entitled():
            raise Stop("lost", "its lock was given to another attempt")
        with contextlib.suppress(OSError):
            activity = self.activity()
            for name in ["beat"] + (["active"] if activity != self._activity else []):
                open(self.path(name), "w").close()
            self._activity = activity

    def execute(
        self,
        argv: List[str],
        environment: Optional[Dict[str, Optional[str]]] = None,
        cwd: Optional[str] = None,
    ) -> int:
        """Run a command into the live log, and return its status once nothing that it started is left."""
        self.say("$ " + " ".join(shlex.quote(word) for word in argv))
        changes = {**self.job["environment"], **(environment or {}), processes.MARK: self.me["token"]}
        oom_kills = processes.kernel_oom_kills()
        try:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=commands.changed_environment(changes),
                cwd=cwd,
                preexec_fn=_unblock_signals,
            )
        except (FileNotFoundError, PermissionError) as error:
            raise Stop("rejected", f"cannot run {argv[0]} on {self.me['host']}: {error.strerror}") from None
        try:
            self._wait(child)
        finally:
            while not processes.end_family(self.me, GRACE_SECONDS):
                self.note("waiting for processes that cannot be killed")
            self._reap(child)
            self.ending["exit_code"] = child.returncode
        if child.returncode == -signal.SIGKILL and processes.kernel_oom_kills() > oom_kills:
            raise Stop("out-of-memory", "the kernel killed it for lack of memory")
        if child.returncode == -signal.SIGKILL:
            raise Stop("lost", f"{os.path.basename(argv[0])} was killed from outside")
        return int(child.returncode)

    def _wait(self, child: "subprocess.Popen[bytes]") -> None:
        timeout = self.job["timeout"]
        next_sample = 0.5
        while not self._reap(child):
            if timeout and self.elapsed() >= timeout:
                raise Stop("timeout", f"it ran past its timeout of {timeout:g} seconds")
            self.pause(min(0.5, max(0, timeout - self.elapsed())) if timeout else 0.5)
            if self.elapsed() >= next_sample:
                next_sample = self.elapsed() + min(5, 1 + self.elapsed() / 30)
                self.was_full()
                self._used_memory(sum(member.resident for member in processes.family(self.me, marked=False)))

    def _reap(self, child: "subprocess.Popen[bytes]") -> bool:
        """Collect the child and the orphans that we adopted. Whether the child has ended."""
        with contextlib.suppress(ChildProcessError):
            for pid, status, usage in iter(lambda: os.wait4(-1, os.WNOHANG), None):
                if not pid:
                    break
                self.ending["cpu"] += usage.ru_utime + usage.ru_stime
                self._used_memory(usage.ru_maxrss * 1024)
                if pid == child.pid:
                    child.returncode = (
                        -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                    )
        return child.returncode is not None

    def _used_memory(self, size: int) -> None:
        self.ending["peak_memory"] = max(self.ending["peak_memory"], size)

    def close(self) -> None:
        os.close(self._log)


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _supervise(directory: str) -> bool:
    """Whether a batch job may go on to another attempt."""
    job = attempts.job_of(directory)
    if not job:
        return False
    me = dict(processes.identity(), token=job["token"], run=job["run"], log=job["log"])
    me["job"] = os.environ.get("SLURM_JOB_ID", "") if job["batch"] else ""
    me["job_name"] = os.environ.get("SLURM_JOB_NAME", "")
    me["node"] = os.environ.get("SLURMD_NODENAME", me["host"]) if job["batch"] else me["host"]
    me["inherited"] = directory != sys.argv[1]  # the batch job has run other attempts before
    files.save(
        os.path.join(directory, "no-room.json"), {"reason": "disk-full", "message": f"no room in {directory}"}
    )
    if not files.save_once(os.path.join(directory, "claim"), me) or not attempts.job_of(directory):
        return False
    supervision = Supervision(directory, job, me)
    earned = False
    try:
        os.makedirs(supervision.results, exist_ok=True)
        attempts.task_of(job).run(supervision)
        files.link_once(supervision.path("claim"), supervision.path("success"))
        earned = True
    except Stop as stop:
        supervision.ending.update(reason=stop.reason, message=str(stop))
        if stop.reason:
            supervision.say(f"stopped: {stop}")
    except Exception as error:
        supervision.say(str(error) if isinstance(error, OSError) else traceback.format_exc())
    if not earned and not supervision.ending.get("reason") and supervision.was_full():
        supervision.ending.update(reason="disk-full", message=f"no room in {directory}")
    supervision.close()
    if not earned:
        with contextlib.suppress(OSError):
            environment = commands.changed_environment(job["environment"])
            echoes.record(supervision.path(job["log"]), supervision.results, environment)
    attempts.publish(directory, dict(supervision.ending, elapsed=supervision.elapsed()))
    return earned and job["batch"]


def _following(directory: str) -> str:
    """A trip through the queue can take minutes, so a batch job waits a moment for the next ready build."""
    mailbox = os.path.basename(directory) + ".next"
    deadline = time.monotonic() + HANDOVER_SECONDS
    while time.monotonic() < deadline and mailbox not in files.names(os.path.dirname(directory)):
        if not os.path.isdir(os.path.dirname(directory)) or signal.sigtimedwait({signal.SIGTERM}, 0.03):
            break
    try:
        return DISMISSED if attempts.hand_over(directory, DISMISSED) else os.readlink(directory + ".next")
    except OSError:
        return DISMISSED


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    directory = sys.argv[1]
    while directory != DISMISSED and _supervise(directory):
        directory = _following(directory)
