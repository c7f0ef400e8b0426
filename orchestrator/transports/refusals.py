"""Why an SSH connection failed, in the same words whichever client made it."""

import re
import shlex

from orchestrator.model.errors import RefusedError, SilentError, UnreachableError

from .process import last_words, shell_failure
from .route import Route

_SSH_FAILED = 255


class BeyondParamiko(RefusedError):
    def __init__(self, what: str) -> None:
        super().__init__(f"paramiko cannot handle {what}", 'Remove `transport = "paramiko"` from the host.')


def unknown_key(route: Route) -> RefusedError:
    return RefusedError(
        f"the host key of {route.known_as} is unknown",
        f"Run `{route.by_hand}` once, and accept the key if its fingerprint is the one that the site gives.",
    )


def changed_key(route: Route, known_hosts: str) -> RefusedError:
    forget = shlex.join(["ssh-keygen", "-f", known_hosts, "-R", route.known_as])
    return RefusedError(
        f"the host key of {route.known_as} has changed",
        f"Someone may be posing as the host. If its administrator confirms the new key, run `{forget}`, "
        f"then `{route.by_hand}` once.",
    )


def revoked_key(route: Route) -> RefusedError:
    return RefusedError(
        f"the host key of {route.known_as} is revoked",
        "Do not use the host until its administrator has given it a new key.",
    )


def refused_login(route: Route, *, kerberos: bool = False) -> RefusedError:
    if route["controlpath"]:
        fix = f"Log in with `{route.by_hand} -MNf`; that connection is then used."
    else:
        ticket = " or get a ticket with `kinit`" if kerberos else ""
        fix = (
            f"Make `{route.by_hand}` work without a question: load your key with `ssh-add`{ticket}. For a "
            "password or a one-time code, set a ControlPath for the host and log in with `ssh -MNf`."
        )
    return RefusedError(f"the login as {route['user']} at {route['hostname']} was refused", fix)


def ssh_failure(route: Route, status: int, complaints: str) -> UnreachableError:
    """From the exit status and the standard error of the system's ssh."""
    if status != _SSH_FAILED:
        return shell_failure(status, complaints)
    never_arrived = "kex_exchange_identification" in complaints or "UNKNOWN port" in complaints
    return explain(route.jump if route.jump and never_arrived else route, complaints)


def explain(route: Route, complaints: str) -> UnreachableError:
    """From what ssh said about `route`, or about a jump host on the way."""
    if found := re.search(r"key for (\S+) was revoked|Host key \S+ \S+ revoked by file", complaints):
        return revoked_key(_hop(route, found[1]))
    if found := re.search(r"key for (\S+) has changed", complaints):
        where = re.search(r"Offending \S+ key in (.+):\d+", complaints)
        return changed_key(_hop(route, found[1]), where[1] if where else "~/.ssh/known_hosts")
    if found := re.search(r"host key is known for (\S+)|Host key verification failed", complaints):
        return unknown_key(_hop(route, found[1]))
    if found := re.search(r"(\S+): Permission denied \(|(?:Too many a|A)uthentication fail", complaints):
        return refused_login(_hop(route, found[1]), kerberos="gssapi" in complaints)
    if "Unable to negotiate" in complaints:
        return RefusedError(last_words(complaints), f"Make `{route.by_hand}` work first.")
    kind = SilentError if "timed out" in complaints else UnreachableError
    return kind(last_words(complaints) or "the connection was closed")


def _hop(route: Route, name: str | None) -> Route:
    """The host on the way that ssh calls `name`."""
    hop: Route | None = route
    while hop and name not in (hop.known_as, f"{hop['user']}@{hop['hostname']}"):
        hop = hop.jump
    return hop or route
