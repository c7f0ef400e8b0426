"""A host of its own on this kernel, made of namespaces, which needs no privileges.

It has its own name, boot ID and processes, so other hosts cannot see whether its builds live. Its private
folders are small memory file systems that can be filled up, and are empty after a reboot.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import uuid
from pathlib import Path

from tests.support.lab import program

_BOOT = """
set -e
hostname "$1"
mount --bind "$0/boot_id" /proc/sys/kernel/random/boot_id
shift
for folder; do mount -t tmpfs -o size=16m none "$folder"; done
echo up
read -r _
"""


class Machine:
    def __init__(self, root, name, private):
        self._root, self._name, self._private = Path(root), name, private
        for folder in (root, *private):
            os.makedirs(folder, exist_ok=True)
        record = shlex.quote(str(self._root / "pid"))
        self.enter = f'exec {program("nsenter")} -t "$(cat {record})" -U -m -p -u --preserve-credentials'
        self.boot()

    def boot(self):
        (self._root / "boot_id").write_text(f"{uuid.uuid4()}\n")
        unshare = [program("unshare"), "-Urmupf", "--mount-proc", "--kill-child"]
        self._holder = subprocess.Popen(
            [*unshare, "bash", "-c", _BOOT, self._root, self._name, *self._private],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        said = self._holder.stdout.readline().decode()
        assert said == "up\n", f"these tests need user namespaces: {said}"
        self._init = int(Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children").read_text())
        (self._root / "pid").write_text(str(self._init))

    def power_off(self):
        """The kernel ends every process of the namespace along with its first."""
        if self._holder.poll() is None:
            os.kill(self._init, signal.SIGKILL)
            self._holder.communicate()

    def reboot(self):
        self.power_off()
        self.boot()

    def command(self, *argv):
        return ["sh", "-c", f'{self.enter} "$@"', "sh", *map(str, argv)]

    def kill(self, pid):
        """`pid` is the process's number on the machine."""
        subprocess.run(self.command("sh", "-c", f"kill -KILL {pid}"), capture_output=True)

    def seen(self, path):
        """One of its paths, from outside."""
        return Path(f"/proc/{self._init}/root{path}")

    def fill(self, folder):
        with (
            contextlib.suppress(OSError),
            self.seen(folder).joinpath("filler").open("ab", buffering=0) as file,
        ):
            while True:
                file.write(bytes(1 << 20))

    def make_room(self, folder):
        self.seen(folder).joinpath("filler").unlink(missing_ok=True)
