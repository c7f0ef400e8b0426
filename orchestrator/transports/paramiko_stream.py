"""A stream over one channel of a paramiko connection."""

import contextlib
import logging
import socket
import threading
from collections.abc import Sequence

import paramiko

from orchestrator.model.errors import SilentError, UnreachableError

from . import refusals
from .known_hosts import KnownKeys
from .paramiko_login import Session, log_in
from .process import Complaints, ProcessStream, shell_failure
from .route import REMOTE_COMMAND, Route

_LOGIN_SECONDS = 60  # after the greeting: an agent may ask its user before it signs
_WINDOW = 16 << 20
_PACKET = 128 << 10

# Without a handler, paramiko's thread prints a traceback for every dropped connection.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class ParamikoStream:
    def __init__(self, route: Route, known: KnownKeys) -> None:
        self._proxy: ProcessStream | None = None
        self._socket = self._dial(route)
        self._session = Session(self._socket, default_window_size=_WINDOW, default_max_packet_size=_PACKET)
        self._timed_out = False
        try:
            _choose_algorithms(self._session, route, known)
            with self._deadline(route.connect_seconds):
                self._session.start_client()
            known.check(self._session.get_remote_server_key().get_base64())
            with self._deadline(_LOGIN_SECONDS):
                log_in(self._session, route)
            with self._deadline(route.connect_seconds):
                self._channel = self._session.open_session()
                self._channel.exec_command(REMOTE_COMMAND)
        except (paramiko.SSHException, OSError, EOFError) as error:
            raise self._explain(error) from None
        except BaseException:
            self.close()
            raise
        self._complaints = Complaints(self._channel.recv_stderr)

    def _dial(self, route: Route) -> socket.socket:
        if proxy := route.proxy():
            self._proxy = ProcessStream(proxy, lambda _, said: refusals.explain(route.jump or route, said))
            return self._proxy.socket
        where = f"{route['hostname']} port {route['port']}"
        try:
            direct = socket.create_connection((route["hostname"], int(route["port"])), route.connect_seconds)
        except TimeoutError:
            raise SilentError(f"{where} did not answer in {route.connect_seconds} seconds") from None
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UnreachableError(f"cannot connect to {where}: {reason}") from None
        direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return direct

    def _deadline(self, seconds: float) -> contextlib.ExitStack:
        """Several of paramiko's waits have no timeout. Closing the connection ends them all."""

        def give_up() -> None:
            self._timed_out = True
            self.close()

        self._session.banner_timeout = self._session.handshake_timeout = 2 * seconds
        self._session.auth_timeout = 2 * seconds
        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        timer.start()
        stack = contextlib.ExitStack()
        stack.callback(timer.cancel)
        return stack

    def _explain(self, error: Exception) -> Exception:
        try:
            if self._timed_out:
                return SilentError("the connection timed out before the login")
            if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
                return refusals.BeyondParamiko("the host's algorithms")
            if self._proxy:
                return self._proxy.failure()
            return UnreachableError(f"the connection was closed before the login: {error}".rstrip(": "))
        finally:
            self.close()

    def read(self, size: int) -> bytes:
        try:
            return self._channel.recv(size)
        except paramiko.SSHException as error:
            raise OSError(str(error)) from None

    def write(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), _PACKET):  # sendall copies what is left after every packet
                self._channel.sendall(data[start : start + _PACKET])
        except paramiko.SSHException as error:
            raise OSError(str(error)) from None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._session.close()
        (self._proxy or self._socket).close()

    def failure(self) -> Exception:
        self._channel.status_event.wait(2)
        complaints = self._complaints.text()
        self.close()
        return shell_failure(self._channel.exit_status, complaints)


def _choose_algorithms(session: paramiko.Transport, route: Route, known: KnownKeys) -> None:
    """Only those that the user's settings allow."""

    def allowed(ours: Sequence[str], setting: str) -> list[str]:
        return [name for name in ours if name in route[setting].split(",")]

    options = session.get_security_options()
    options.kex = allowed(options.kex, "kexalgorithms")
    options.digests = allowed(options.digests, "macs")
    # GCM needs no second pass for the MAC.
    options.ciphers = sorted(allowed(options.ciphers, "ciphers"), key=lambda name: "gcm" not in name)
    # A host has several keys: ask for one that we know.
    kinds = {entry.kind for entry in known.trusted}
    options.key_types = sorted(
        allowed(options.key_types, "hostkeyalgorithms"),
        key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in kinds,
    )
