"""Private sshd servers on loopback, and the faults that can befall them.

with SshPool(folder) as pool:
    server = pool.add("gpu1", "MaxSessions 1")
    lab.configure(pool.host_table("gpu1", setup=lab.setup, jobs=2))
    server.freeze()
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

from tests.support.lab import program, wait_for
from tests.support.machine import Machine


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run([program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return Path(path)


def public_key(path):
    """The type and the key, as known_hosts has them."""
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


class Sshd:
    """One server, with a home folder of its own. `options` are sshd_config lines, which win over ours."""

    def __init__(self, root, client_key, options=()):
        self.root = Path(root)
        self.home = self.root / "home"
        self.home.mkdir(parents=True)
        self.workdir = self.root / "work"
        self.host_key = make_key(self.root / "host")
        self.authorized_keys = self.root / "authorized_keys"
        self.accept_only(client_key)
        self.options = list(options)
        self._log = self.root / "sshd.log"
        self._listener = None
        self.machine = None
        # Bound but not listening, this keeps the port ours while the server is stopped.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.known_as = f"[127.0.0.1]:{self.port}"

    def start(self):
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        ours = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f'HostKey "{self.host_key}"',
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            f'SetEnv "HOME={self.home}"',
            "PidFile none",
            "LogLevel VERBOSE",
            "StrictModes no",
            "UsePAM no",
            "PermitUserRC no",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PermitRootLogin prohibit-password",
        ]
        config = self.root / "sshd_config"
        config.write_text("\n".join(self.options + ours) + "\n")
        before = self.log().count("Server listening")
        command = [program("sshd"), "-D", "-f", config, "-E", self._log]
        self._listener = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        wait_for(lambda: self.log().count("Server listening") > before or self._listener.poll(), "sshd")
        assert self._listener.poll() is None, self.log()

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def connections(self):
        """How many there have been, with or without a login."""
        return self.log().count("Connection from")

    def accept_only(self, key):
        self.authorized_keys.write_text(public_key(key) + "\n")

    def _serving(self):
        """The listener's sshd descendants. What the sessions started is not among them."""
        found, parents = [], [self._listener.pid] if self._listener else []
        while parents:
            parent = parents.pop()
            with contextlib.suppress(OSError):
                for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
                    with contextlib.suppress(OSError):
                        if Path(f"/proc/{child}/comm").read_text().startswith("sshd"):
                            found.append(int(child))
                            parents.append(int(child))
        return found

    def _signal_connections(self, how):
        for pid in (serving := self._serving()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)
        return bool(serving)

    def cut(self):
        """Drop every connection. New ones are accepted. Returns whether there was any."""
        return self._signal_connections(signal.SIGKILL)

    def freeze(self):
        """Connections stay open, new ones are never greeted, and builds go on."""
        self._listener.send_signal(signal.SIGSTOP)
        self._signal_connections(signal.SIGSTOP)

    def thaw(self):
        self._signal_connections(signal.SIGCONT)
        self._listener.send_signal(signal.SIGCONT)

    def stop(self):
        """Drop every connection, and refuse new ones."""
        if self._listener:
            self.freeze()
            self.cut()
            self._listener.kill()
            self._listener.wait()
            self._listener = None

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        self._reservation.close()
        if self.machine:
            self.machine.power_off()


class SshPool:
    """Servers that accept one client key, and an ssh_config that knows them by name."""

    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.config = self.root / "ssh_config"
        self.known_hosts = self.root / "known_hosts"
        self.client_key = make_key(self.root / "client")
        self.servers = {}

    def add(self, name, *options, client=(), apart=False, private=()):
        """Start a server. `client` holds ssh_config lines for it, which win over ours.

        With `apart`, sessions run on a Machine, which has the work folder and the `private` ones to itself.
        """
        server = self.servers[name] = Sshd(self.root / name, self.client_key, options)
        if apart:
            server.machine = Machine(server.root, name, [server.workdir, *private])
            server.options.append(f'ForceCommand {server.machine.enter} bash -c "$SSH_ORIGINAL_COMMAND"')
        lines = [
            *client,
            "HostName 127.0.0.1",
            f"Port {server.port}",
            f'IdentityFile "{self.client_key}"',
            "IdentitiesOnly yes",
            f'UserKnownHostsFile "{self.known_hosts}"',
            "GlobalKnownHostsFile none",
            "UpdateHostKeys no",
        ]
        with self.config.open("a") as config, self.known_hosts.open("a") as known:
            config.write(f"Host {name}\n" + "".join(f"  {line}\n" for line in lines))
            known.write(f"{server.known_as} {public_key(server.host_key)}\n")
        server.start()
        return server

    @contextlib.contextmanager
    def master(self, name, key):
        """The user's own login with `key`, left open. The host needs a ControlPath."""
        ssh = [program("ssh"), "-F", self.config, name]
        process = subprocess.Popen([*ssh, "-MN", "-i", key, "-oBatchMode=yes"], stdin=subprocess.DEVNULL)
        try:
            check = [*ssh, "-O", "check"]
            wait_for(lambda: subprocess.run(check, capture_output=True).returncode == 0, "the master")
            yield process
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait()

    def host_table(self, name, **keys):
        """The server's `[hosts.NAME]` table. `keys` are strings, numbers or booleans."""
        keys = {"ssh": name, "ssh_config": str(self.config), "workdir": str(self[name].workdir)} | keys
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
        return f"[hosts.{name}]\n" + "".join(lines)

    def __getitem__(self, name):
        return self.servers[name]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for server in self.servers.values():
            server.close()
