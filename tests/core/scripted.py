"""The real engine on hosts and a builder that exist only in memory."""

import threading
from concurrent.futures import Future

from msgspec.structs import replace

from orchestrator.diagnosis import known
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.loop import Engine
from orchestrator.engine.ports import Watcher
from orchestrator.journal.run import Order, RunFolder
from orchestrator.journal.store import History, Store
from orchestrator.model.attempt import Ending
from orchestrator.model.errors import UnreachableError
from orchestrator.model.protocols import Job, Observation
from orchestrator.model.resources import HostFacts, Platform
from orchestrator.model.settings import Config, HostSettings
from orchestrator.workflow import threads
from tests.support.lab import read_log, wait_for
from tests.support.runs import host, planned

SUCCESS = Ending(success=True, exit_code=0)
FAILURE = Ending(exit_code=1)


class Machine:
    """A host and its executor. `before` holds what to do ahead of a call, by the call's name."""

    def __init__(self, name, site):
        self.name, self.site = name, site
        self.up, self.workdir, self.before = True, "/one", {}
        self.endings = {}  # by directory; None while it runs
        self.files = {}
        self._woken = threading.Event()

    def _reach(self, call, *about):
        self.before.get(call, lambda *_: None)(*about)
        if not self.up:
            raise UnreachableError("no route")

    def facts(self):
        self._reach("facts")
        return HostFacts(self.name, Platform("", "", ""), 8, 0, 0, self.workdir, True, 0, "")

    def call(self, function, folder="", **_):
        self._reach(function)
        paths = self.files if function == "files.walk" else self.endings
        return [path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/")]

    def download(self, source, destination):
        self._reach("download", source)
        with destination.open("ab") as file:
            return file.write(self.files.get(source, b"")[file.tell() :])

    def launch(self, work, job):
        self._reach("launch")
        if work.host_directory not in self.endings:
            self.site.launched.append((work.build.name, self.name))
            self.site.tokens.append(work.attempt.token)
            script = self.site.script.get(work.build.name)
            self.endings[work.host_directory] = script.pop(0) if script else SUCCESS
            for name in ("console.log", "results/a.log", "results/b.log"):
                self.files[f"{work.host_directory}/{name}"] = f"{name} of {work.attempt.number}".encode()

    def observe(self, works, wait):
        self._woken.wait(min(wait, 0.01))
        self._woken.clear()
        self._reach("observe")
        return {work.attempt.token: self._look(work.host_directory) for work in works}

    def _look(self, directory):
        if directory not in self.endings:
            return Observation("absent")
        ending, size = self.endings[directory], len(self.files[f"{directory}/console.log"])
        return Observation("ended" if ending else "running", size, ending=ending)

    def interrupt(self):
        self._woken.set()

    def cancel(self, work):
        self._reach("cancel")
        if self.endings.get(work.host_directory, SUCCESS) is None:
            self.endings[work.host_directory] = Ending(reason="canceled")

    def finish(self, work):
        self._reach("finish")
        self.endings.pop(work.host_directory, None)


class Site(Watcher):
    """`script` lists each build's endings, where None runs until `end`. After them it succeeds."""

    def __init__(self, path, needs, hosts="a", on_demand="", script=None, downloads=(), **options):
        self.machines = {name: Machine(name, self) for name in hosts}
        self.capacities = {name: host(disposable=name in on_demand) for name in hosts}
        settings = {name: HostSettings(name, allocate="yes" if name in on_demand else None) for name in hosts}
        self.config = Config(hosts=settings, give_up_after=600, retry_wait=0.01)
        self.script, self.launched, self.notices, self.released = script or {}, [], [], []
        self.tokens = []
        self.store = Store(path)
        self.folder = self.store.new_run()
        self.outcome = Future()
        self._stopping, self._ticks = False, 0
        first = planned(needs, self.capacities, **options)
        builds = [
            replace(each, downloads=("x",) * (each.name in downloads)) for each in first.plans[0].builds
        ]
        self.folder.create(replace(first, plans=(replace(first.plans[0], builds=tuple(builds)),)))

    def start(self, *events, order=None):
        """A new controller, which first records `events`."""
        self.ledger, locked = Ledger(RunFolder(self.folder.path)), threading.Event()
        self.state, self._stopping = self.ledger.catch_up(), False

        def control(_):
            with self.ledger.folder.locked():
                self.ledger.record(*events)
                locked.set()
                history = History(self.store, (), self.folder.name)
                Engine(self.ledger, self, history, self).run(order or Order())
            return self.state.outcome

        self.outcome = threads.each([""], control)[""]
        assert locked.wait(30)
        return self

    def result(self):
        return self.outcome.result(20)

    def stop(self):
        """As Ctrl-C does."""
        self._stopping = True
        self.outcome.exception(20)

    def __getitem__(self, name):
        return self.state.builds[f"t:{name}"]

    def until(self, condition):
        wait_for(lambda: condition() or (self.outcome.done() and self.result()), "the engine", 20)
        assert condition()

    def running(self, *names):
        self.until(
            lambda: all(self[name].status == "running" and self[name].attempts[-1].seen for name in names)
        )

    def ticks(self, count):
        goal = self._ticks + count
        self.until(lambda: self._ticks >= goal)

    def end(self, name, ending=SUCCESS):
        attempt = self[name].attempts[-1].attempt
        endings = self.machines[attempt.host].endings
        endings[next(path for path in endings if path.endswith(attempt.token))] = ending

    def log(self, name, number, file="console.log"):
        return read_log(f"{self.folder.attempt(self[name].build, number)}/{file}")

    # The watcher

    def notice(self, text):
        self.notices.append(text)

    def tick(self, state, live):
        self._ticks += 1
        if self._stopping:
            raise KeyboardInterrupt

    # The site

    def host(self, name):
        return self.machines[name]

    executor = host

    def builder(self, target):
        return self

    def capacity(self, name):
        return self.capacities[name]

    def admit(self, plan, name):
        return []

    def dormant(self, name):
        return self.config.hosts[name].allocate is not None

    def release(self, name):
        self.released.append(name)

    def diagnose(self, logs, ending):
        return known(
            {"": "compile", "lost": "connection", "rejected": "download"}.get(ending.reason, ending.reason),
            "",
        )

    # The builder

    def fetch(self, work, host):
        return True

    def job(self, work):
        return Job("", ("true",), {})

    def ship(self, work, host):
        host._reach("ship")

    def step(self, text):
        return ""

    def accept(self, work, ending):
        return ending

    def logs(self, directory):
        return []
