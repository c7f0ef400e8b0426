"""A buildroot's two unprivileged bubblewrap sandboxes: one to install packages, one to build."""

import glob
import os
import shlex
import shutil
import struct
from typing import Any, Dict, List

from .. import files, processes

HOME = "/builddir"
USER = "builder"
UID = 1000
_AS_ROOT = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--uid",
    "0",
    "--gid",
    "0",
    "--cap-add",
    "ALL",
]
_GPU_DEVICES = ("/dev/nvidia*", "/dev/kfd", "/dev/dri")
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES")
# The kernel's AUDIT_ARCH value, and the numbers of the chown calls.
_CHOWN = {
    "x86_64": (0xC000003E, (92, 93, 94, 260)),
    "aarch64": (0xC00000B7, (54, 55)),
    "riscv64": (0xC00000F3, (54, 55)),
    "ppc64le": (0xC0000015, (16, 95, 181, 289)),
}
PROBE = ["bwrap", *_AS_ROOT, "--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc", "true"]


def _ignore_chown() -> bytes:
    """A seccomp program. Only one user exists in the sandbox, and rpm gives up when it cannot chown."""
    load, jump_if, finish, allow, succeed = 0x20, 0x15, 0x06, 0x7FFF0000, 0x00050000
    arch, calls = _CHOWN.get(os.uname().machine, (0, ()))
    program = [(load, 0, 0, 4), (jump_if, 0, len(calls) + 1, arch), (load, 0, 0, 0)]
    program += [(jump_if, len(calls) - index, 0, call) for index, call in enumerate(calls)]
    program += [(finish, 0, 0, allow), (finish, 0, 0, succeed)]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)


def _script(path: str, words: List[str], redirection: str = "") -> List[str]:
    """A command prefix that is short enough for a log."""
    files.replace(path, os.fsencode(f'exec {" ".join(map(shlex.quote, words))} "$@" {redirection}\n'))
    return ["sh", path]


def as_root(script: str, writable: str, mounts: List[str]) -> List[str]:
    """A command prefix: the host's own programs, which pass for root and can write `writable`."""
    program = script + ".seccomp"
    files.write(program, 0, _ignore_chown())
    view = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", "/tmp", "/tmp"]
    bwrap = ["bwrap", *_AS_ROOT, "--die-with-parent", "--seccomp", "9", *view, "--bind", writable, writable]
    return _script(script, [*bwrap, *mounts], "9<" + shlex.quote(program))


def as_builder(root: str, directory: str, job: Dict[str, Any]) -> List[str]:
    """A command prefix: an ordinary user who sees the buildroot, read-only, and nothing of the host."""
    spec = job["spec"]
    words = [
        shutil.which("bwrap") or "bwrap",
        "--unshare-all",
        "--unshare-user",
        "--die-with-parent",
        "--new-session",
    ]
    words += ["--uid", str(UID), "--gid", str(UID), "--cap-drop", "ALL", "--hostname", "localhost"]
    words += ["--share-net"] if spec["settings"]["network"] else []
    words += ["--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys"]
    for name, place in (("home", HOME), ("sources", spec["sources"]), ("tmp", "/tmp"), ("tmp", "/var/tmp")):
        os.makedirs(os.path.join(directory, name), exist_ok=True)
        words += ["--bind", os.path.join(directory, name), place]
    variables = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": HOME, "USER": USER, "LANG": "C.UTF-8"}
    variables[processes.MARK] = job["token"]
    if spec["gpus"]:
        for device in (path for pattern in _GPU_DEVICES for path in glob.glob(pattern)):
            words += ["--dev-bind", device, device]
        given = {**os.environ, **job["environment"]}
        variables.update({name: given[name] for name in _GPU_VARIABLES if name in given})
    # The host's variables may hold secrets, and bubblewrap's own process shows its environment in /proc.
    clean = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
    return _script(os.path.join(directory, "in-buildroot"), [*clean, *words, "--chdir", HOME])
