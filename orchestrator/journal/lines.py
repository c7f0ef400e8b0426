"""Files of JSON lines that only grow. A crash can tear the last line, and nothing else."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from orchestrator.model.errors import InputError

T = TypeVar("T")


class Lines(Generic[T]):
    def __init__(self, path: Path, decoder: "msgspec.json.Decoder[Any]") -> None:
        self.path = path
        self.count = 0
        self._decoder = decoder
        self._offset = 0

    def read(self, *, skip_damage: bool = False) -> Iterator[T]:
        """The whole lines that this object has not read or written yet."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                # After a power cut the end of a file may be there while the bytes before it are zeros.
                if not line.endswith(b"\n") or (b"\0" in line and not file.peek(1)):
                    return
                try:
                    values = [self._decoder.decode(line)]
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                    if not skip_damage:
                        raise self.damage(self.count + 1, str(error)) from None
                    values = []
                self._offset += len(line)
                self.count += 1
                yield from values

    def damage(self, line: int, why: str) -> InputError:
        return InputError(
            f"{self.path} is damaged at line {line}: {why}",
            "Nothing was changed. Restore the file from a backup, or move it away and submit again: "
            "what is installed is not built twice.",
        )

    def append(self, values: Iterable[T], *, sync: bool = True) -> None:
        """For the only writer, once it has read all. A torn line is overwritten."""
        try:
            lines = [msgspec.json.encode(value) + b"\n" for value in values]
        except UnicodeEncodeError as error:
            name = error.object.encode(errors="replace").decode()
            raise InputError(f'Cannot store "{name}", which is not UTF-8', "Rename it.") from None
        with open(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.truncate(file.seek(self._offset))
            file.writelines(lines)
            file.flush()
            if sync:
                os.fdatasync(file.fileno())
            self._offset = file.tell()
        self.count += len(lines)
