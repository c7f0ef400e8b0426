"""Plain output: colour only on a terminal, and nothing from a log or a recipe can steer that terminal."""

import os
import re
import sys
from collections.abc import Sequence
from typing import TextIO

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
COLOURS = {
    "succeeded": "green",
    "running": "cyan",
    "waiting": "dim",
    "failed": "red",
    "blocked": "yellow",
    "canceled": "magenta",
    "unfinished": "yellow",
    "damaged": "red",
}
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def clean(text: str) -> str:
    return _CONTROLS.sub("", text)


class Page:
    """Text for one stream."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self.stream = stream or sys.stdout
        self.interactive = self.stream.isatty() and os.environ.get("TERM") != "dumb"
        self._colour = self.interactive and not os.environ.get("NO_COLOR")
        self.width = 0  # a pipe gets whole lines
        if self.interactive:
            import shutil

            self.width = shutil.get_terminal_size().columns

    def plain(self) -> None:
        """The stream has been sent to a file."""
        self._colour, self.width = False, 0

    def paint(self, text: str, style: str) -> str:
        text = clean(text)
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self._colour and style and text else text

    def line(self, text: str = "", style: str = "") -> None:
        self.stream.write(self.paint(text, style) + "\n")

    def wrapped(self, text: str, first: str, rest: str) -> list[str]:
        """Only on a terminal, and only at spaces, so that paths and commands stay whole."""
        if not 0 < self.width < len(first + text):
            return [first + text]
        import textwrap

        return textwrap.wrap(
            text,
            self.width,
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )

    def prose(self, text: str, indent: str = "", style: str = "", label: str = "") -> None:
        first, rest = indent + label, indent + " " * len(label)
        for paragraph in text.splitlines():
            self.line("\n".join(self.wrapped(paragraph, first, rest)), style)
            first = rest

    def table(self, rows: Sequence[Sequence[str]], *, heading: bool = False, indent: str = "") -> None:
        """A cell that starts with a state takes its colour. On a narrow terminal a row goes on below."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cramped = 0 < self.width < len(indent) + sum(widths[:-1]) + 2 * len(widths)
        for number, row in enumerate(rows):
            text, used = indent, len(indent)
            for cell, width in zip(row, widths, strict=True):
                if self.width and cell and used > len(indent) and used + len(cell) > self.width:
                    text, used = f"{text.rstrip()}\n{indent}    ", len(indent) + 4
                style = "bold" if heading and not number else COLOURS.get(cell.partition(" ")[0], "")
                padding = 2 * bool(cell) if cramped else (width - len(cell) + 2) * bool(width)
                text += self.paint(cell, style) + " " * padding
                used += len(cell) + padding
            self.stream.write(text.rstrip() + "\n")


def complain(message: str, fix: str = "") -> None:
    page = Page(sys.stderr)
    page.prose(message, style="red", label="error: ")
    page.prose(fix, indent="       ")


def notice(text: str) -> None:
    Page(sys.stderr).prose(text, style="yellow")


def announce(text: str) -> None:
    """For someone who waits at a terminal. Pipes and files get nothing."""
    if (page := Page(sys.stderr)).interactive:
        page.line(text, "dim")


def print_json(document: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")
