"""eb's options as words, from tables and from the command line."""

import re
from collections.abc import Iterable, Mapping

from orchestrator.model.settings import Option

_REPEATED = ("amend", "try-amend", "http-header-fields-urlpat")
_SEPARATORS = dict.fromkeys(
    ("robot", "robot-paths", "search-paths", "sourcepath", "sourcepath-data"), ":"
) | {
    "optarch": ";",
    "rpath-override-dirs": ":",
    "extra-source-urls": "|",
}


def separator(name: str) -> str:
    return _SEPARATORS.get(name, ",")


def from_table(table: Mapping[str, Option]) -> list[str]:
    words = []
    for key, value in table.items():
        name = key.lstrip("-").replace("_", "-")
        if len(name) == 1:
            words += [] if value is False else [f"-{name}", *([value] if isinstance(value, str) else [])]
        elif isinstance(value, bool):
            words.append(f"--{name}" if value else f"--disable-{name}")
        elif isinstance(value, str):
            words.append(f"--{name}={value}")
        elif name in _REPEATED:
            words += [f"--{name}={each}" for each in value]
        else:
            words.append(f"--{name}={separator(name).join(value)}")
    return joined(words)


def joined(words: Iterable[str]) -> list[str]:
    """`--name value` becomes `--name=value`, and `-rf` becomes `--robot -f`."""
    result: list[str] = []
    for word in words:
        if re.fullmatch("-[a-zA-Z]+", word):
            result += ["--robot" if letter == "r" else f"-{letter}" for letter in word[1:]]
        elif result and re.fullmatch(r"--[\w-]+", result[-1]) and not word.startswith("-"):
            result[-1] += f"={word}"
        else:
            result.append(word)
    return result


def split(word: str) -> tuple[str, str]:
    """A long option's name and value. Anything else has no name."""
    name, _, value = word.partition("=")
    return (name[2:], value) if name.startswith("--") else ("", word)
