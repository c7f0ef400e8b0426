"""Asking many hosts at once."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def each(names: Iterable[str], action: Callable[[str], T]) -> dict[str, Future[T]]:
    """Unlike a pool's threads, these never keep the program from ending."""

    def run(name: str, future: Future[T]) -> None:
        try:
            future.set_result(action(name))
        except BaseException as error:
            future.set_exception(error)

    futures: dict[str, Future[T]] = {name: Future() for name in names}
    for name, future in futures.items():
        threading.Thread(target=run, args=(name, future), daemon=True).start()
    return futures
