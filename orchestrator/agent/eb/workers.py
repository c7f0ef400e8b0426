"""Spreads calls over forked copies of this process, which inherit the configured EasyBuild."""

import collections
import os
import pickle
import select
import traceback
from typing import Any, BinaryIO, Callable, Deque, Dict, Iterator, List, Tuple

WORTH_FORKING = 8
MOST_WORKERS = 12  # login nodes are shared
_AHEAD = 2  # so that a worker never waits for us


def usable_cores() -> int:
    return min(len(os.sched_getaffinity(0)), MOST_WORKERS)


class _Worker:
    def __init__(self, function: Callable[[Any], Any], others: List["_Worker"]) -> None:
        (their_input, to_them), (self.answers, their_output) = os.pipe(), os.pipe()
        self.asked: Deque[Any] = collections.deque()
        self.pid = os.fork()
        if not self.pid:
            try:
                for other in others:
                    other.questions.close()
                os.close(to_them)
                _work(function, open(their_input, "rb"), open(their_output, "wb"))  # noqa: SIM115
            finally:
                os._exit(0)
        os.close(their_input)
        os.close(their_output)
        self.questions: BinaryIO = open(to_them, "wb", buffering=0)  # noqa: SIM115

    def ask(self, item: Any) -> None:
        self.asked.append(item)
        self.questions.write(pickle.dumps(item))

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            more = os.read(self.answers, size - len(data))
            if not more:
                raise OSError(f"a process died while working on {self.asked[0]}")
            data += more
        return bytes(data)

    def answer(self) -> Tuple[Any, Any]:
        failure, result = pickle.loads(self._read(int.from_bytes(self._read(8), "big")))
        if failure:
            raise OSError(failure)
        return self.asked.popleft(), result


def _work(function: Callable[[Any], Any], questions: BinaryIO, answers: BinaryIO) -> None:
    while True:
        item = pickle.load(questions)  # at the end of the input this raises, and the process exits
        try:
            data = pickle.dumps(("", function(item)))
        except Exception:
            data = pickle.dumps((traceback.format_exc(), None))
        answers.write(len(data).to_bytes(8, "big") + data)
        answers.flush()


def drain(
    function: Callable[[Any], Any], queue: Deque[Any], count: int, least: int = WORTH_FORKING
) -> Iterator[Tuple[Any, Any]]:
    """Each item with its result, in any order. The caller may add small items to `queue` meanwhile."""
    while queue and (count < 2 or len(queue) < least):
        item = queue.popleft()
        yield item, function(item)
    workers: Dict[int, _Worker] = {}
    try:
        while queue and len(workers) < count:
            worker = _Worker(function, list(workers.values()))
            workers[worker.answers] = worker
        while queue or any(worker.asked for worker in workers.values()):
            for depth in range(_AHEAD):
                for worker in workers.values():
                    if len(worker.asked) == depth and len(queue) > depth * count:
                        worker.ask(queue.popleft())
            for ready in select.select([key for key in workers if workers[key].asked], [], [])[0]:
                yield workers[ready].answer()
    finally:
        for worker in workers.values():
            worker.questions.close()
            os.close(worker.answers)
