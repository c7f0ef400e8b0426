"""Logs in as ssh would with the same settings: the agent's keys, key files and their certificates."""

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path

import paramiko
from paramiko.pkey import PublicBlob

from .refusals import BeyondParamiko, refused_login
from .route import Route

_KINDS = {"ssh-ed25519", "ssh-rsa", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"}


class Session(paramiko.Transport):
    """Tells a server that sent us away, as after too many keys, from a connection that broke."""

    dismissed = False

    def _parse_disconnect(self, _: paramiko.Message) -> None:
        self.dismissed = True


def log_in(session: Session, route: Route) -> None:
    try:
        session.auth_none(route["user"])
        return
    except paramiko.BadAuthenticationType as refusal:
        methods = refusal.allowed_types
    with contextlib.closing(_Keys(route)) as keys:
        for key in keys if "publickey" in methods and route["pubkeyauthentication"] != "false" else ():
            try:
                methods = session.auth_publickey(route["user"], key) or methods
            except paramiko.SSHException as error:
                if "signing" in str(error):
                    raise BeyondParamiko("a key that does not sign") from None
                if session.dismissed:
                    break
                if not session.is_active():
                    raise
            if session.is_authenticated():
                return
    if route["gssapiauthentication"] == "yes" and any(method.startswith("gssapi") for method in methods):
        raise BeyondParamiko("GSSAPI")
    if route["hostbasedauthentication"] == "yes" and "hostbased" in methods:
        raise BeyondParamiko("host-based logins")
    if keys.unusable:
        raise BeyondParamiko(keys.unusable)
    raise refused_login(route)


def _public(path: Path) -> PublicBlob | None:
    try:
        return PublicBlob.from_file(str(path))
    except (OSError, ValueError):
        return None


class _Keys:
    """In ssh's order. A file is read only when the keys before it have been turned down."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._agent = paramiko.Agent()
        # A key that only the system's ssh could try: a certificate or a security key, for a start.
        self.unusable = next(
            (f"the agent's {key.name} key" for key in self._agent.get_keys() if key.name not in _KINDS), ""
        )

    def __iter__(self) -> Iterator[paramiko.PKey]:
        tried = set()
        for key in self._candidates():
            if (blob := key.public_blob.key_blob if key.public_blob else key.asbytes()) not in tried:
                tried.add(blob)
                yield key

    def _candidates(self) -> Iterator[paramiko.PKey]:
        files = self._route.files("identityfile")
        publics = (_public(path) for file in files for path in (file, Path(f"{file}.pub")))
        named = {public.key_blob for public in publics if public}
        for key in sorted(self._agent.get_keys(), key=lambda key: key.blob not in named):
            if key.name in _KINDS and (key.blob in named or self._route["identitiesonly"] != "yes"):
                yield key
        for file in files:
            yield from self._from_file(file)

    def _from_file(self, file: Path) -> Iterator[paramiko.PKey]:
        if "%" in str(file):
            self.unusable = f"the name {file}"
        if not file.exists():
            return
        try:
            key = paramiko.PKey.from_path(file)
        except Exception:  # a passphrase, a security key, a damaged file: each has its own exception
            self.unusable = f"the key in {file}"
            return
        for path in self._route.files("certificatefile"):
            certificate = _public(path)
            if certificate and key.asbytes()[4 + len(key.get_name()) :] in certificate.key_blob:
                certified = copy.copy(key)
                certified.public_blob = certificate
                yield certified
        yield key  # with the certificate that lies beside it
        plain = copy.copy(key)
        plain.public_blob = None
        yield plain

    def close(self) -> None:
        self._agent.close()
