"""What the known_hosts files say of a host. ssh-keygen reads them: it knows hashes, wildcards and markers."""

from typing import NamedTuple

from . import refusals
from .route import Route, ask

FILES = ("userknownhostsfile", "globalknownhostsfile")


class Entry(NamedTuple):
    marker: str
    kind: str
    key: str
    file: str


class KnownKeys:
    def __init__(self, route: Route) -> None:
        self._route = route
        entries = []
        for file in (str(path) for path in route.files(*FILES) if path.is_file()):
            for line in ask("ssh-keygen", "-F", route.known_as, "-f", file).stdout.splitlines():
                words = line.split()
                marker = words.pop(0) if line.startswith("@") else ""
                if len(words) >= 3 and not line.startswith("#"):
                    entries.append(Entry(marker, words[1], words[2], file))
        self.trusted = [entry for entry in entries if not entry.marker]
        self.has_authority = any(entry.marker == "@cert-authority" for entry in entries)
        self._revoked = {entry.key for entry in entries if entry.marker == "@revoked"}

    def check(self, key: str) -> None:
        """Raises RefusedError unless the host may be trusted with this key, given in base 64."""
        if key in self._revoked:
            raise refusals.revoked_key(self._route)
        if not self.trusted:
            raise refusals.unknown_key(self._route)
        if key not in (entry.key for entry in self.trusted):
            raise refusals.changed_key(self._route, self.trusted[0].file)
