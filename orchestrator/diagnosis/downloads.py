"""Why EasyBuild could not fetch a file: its own error is the same for a 404 as for an outage."""

import re
from typing import NamedTuple

_MOST_URLS = 50

_FAILED = re.compile(
    r"URL (\S+) was not found \(HTTP response code"
    r"|(?:HTTP|IO)Error occurred while trying to download (\S+) to "
    r"|Downloading of (\S+) failed with HTTP status"
)
_GAVE_UP = re.compile(r"Download of \S+ to (\S+) failed, done trying")
_PERMANENT = re.compile(
    r"(?:response code|HTTP Error) 4(?!08|29)|download file:|CERTIFICATE_VERIFY|ftp error.*550"
)
# EasyBuild's mirrors, tried after the recipe's own addresses, keep files under INITIAL/NAME/. So does PyPI.
_MIRROR = re.compile(r"(?<!/packages/source)/(\w)/\1[^/]*/[^/]+$", re.IGNORECASE)


class Refusal(NamedTuple):
    url: str
    line: str
    transient: bool


class Downloads:
    def __init__(self) -> None:
        self._latest: Refusal | None = None
        self._file = ""
        self._refusals: list[Refusal] = []

    def note(self, message: str, quoted: str) -> None:
        if failed := _FAILED.match(message):
            url = next(filter(None, failed.groups()))
            self._latest = Refusal(url, quoted, transient=not _PERMANENT.search(message))
        elif (gave_up := _GAVE_UP.match(message)) and self._latest:
            file = gave_up[1].rpartition("/")[2]
            if file != self._file:
                self._file, self._refusals = file, []
            self._refusals = [*self._refusals[-_MOST_URLS:], self._latest]
            self._latest = None

    def reason(self, error: str) -> Refusal | None:
        """What the recipe's own addresses said of the file that `error` names. One that may recover wins."""
        if not self._file or self._file not in error:
            return None
        own = list(self._refusals)
        while own and _MIRROR.search(own[-1].url):
            own.pop()
        if not own:
            # Either the recipe has no address, or its first one only looks like a mirror's.
            first = self._refusals[0]
            return first if len(self._refusals) > 1 else first._replace(transient=False)
        return max(own, key=lambda refusal: refusal.transient)
