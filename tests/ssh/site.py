"""A lab whose target is a pool of SSH hosts, with builds that wait for their gate and keep a record."""

import json
from pathlib import Path

from tests.support.lab import read_log, wait_for

LIVE_LOG = "console.log"

# $1: the build's name, $2: its installation, $3: eb, whose standard output is the live log.
_STEP = """\
cd "$(dirname "$0")"
exec 9>"$1.writer" 8>>"/proc/$3/fd/1"
flock -n 9 || echo "$1" >> second-writers
echo "$ORCHESTRATOR_ATTEMPT $(hostname)" >> "$1.starts"
echo "$ORCHESTRATOR_ATTEMPT" > "$2/made-by"
until [ -e "$1.go" ]; do
  echo "line $((++number)) of $1" >&8
  sleep 0.25
done
echo "last line of $1" >&8
[ "$1" != broken ]
"""


class Site:
    def __init__(self, lab, pool):
        self.lab, self.pool = lab, pool
        self._records = lab.root / "records"
        self._records.mkdir()
        (self._records / "step").write_text(_STEP)
        self._output = lab.root / "controller.out"

    def host(self, name, *options, client=(), private=()):
        client = [*client, "ConnectTimeout 5"]
        return self.pool.add(name, *options, client=client, apart=True, private=private)

    def configure(self, names, kind, rest="", **keys):
        keys = {"setup": self.lab.setup, "transport": kind, "jobs": 1} | keys
        tables = "".join(self.pool.host_table(name, **keys) for name in names)
        self.lab.configure(f'retry_wait = "1s"\n{rest}\n{tables}[targets.gpu]\nhosts = {json.dumps(names)}\n')

    def recipe(self, name, needs=()):
        """The one named `broken` fails once its gate is open."""
        return self.lab.recipe(name, needs, [f"bash {self._records}/step {name} %(installdir)s $PPID"])

    def open_gate(self, *names):
        for name in names:
            (self._records / f"{name}.go").touch()

    def _lines(self, name):
        path = self._records / name
        return path.read_text().splitlines() if path.exists() else []

    def starts(self, name):
        """The token and the host of each attempt that reached the build's step."""
        return [tuple(line.split()) for line in self._lines(f"{name}.starts")]

    def host_of(self, name, attempt=1):
        wait_for(lambda: len(self.starts(name)) >= attempt, f"attempt {attempt} of {name}")
        return self.starts(name)[attempt - 1][1]

    def second_writers(self):
        return self._lines("second-writers")

    def made_by(self, name):
        return (self.lab.prefix / "software" / name / "1/made-by").read_text().strip()

    def start(self, *words):
        """A controller in the background. All of them write to `said`."""
        with self._output.open("a") as output:
            return self.lab.start(*words, stdout=output, stderr=output)

    def said(self):
        text = self._output.read_text()
        assert "Traceback" not in text, text
        return " ".join(text.split())

    def hear(self, text):
        wait_for(lambda: text in self.said(), repr(text))

    def ends(self, controller, status=0):
        assert controller.wait() == status, self.said()
        return {
            name.removesuffix("/1"): build for name, build in self.lab.builds("status", status=status).items()
        }

    def left_on(self, name):
        server = self.pool[name]
        return sorted(path.name for path in server.machine.seen(server.workdir).iterdir())


def info(attempt):
    return dict(
        line.split("=", 1) for line in Path(attempt["directory"], "build.info").read_text().splitlines()
    )


def live_log(attempt):
    return read_log(Path(attempt["directory"], LIVE_LOG))


def numbered_lines(text, name):
    return [int(line.split()[1]) for line in text.splitlines() if line.startswith("line ") and name in line]
