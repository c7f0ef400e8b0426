"""The plain words that a regular expression cannot match without.

A log is searched for all such words in one pass, and an expression runs only on the lines that hold its own.
"""

import re
from collections.abc import Iterator

SHORTEST = 3

_TOKEN = re.compile(
    r"""\\x..|\\u.{4}|\\U.{8}|\\N\{.*?\}|\\\d+|\\.
      | \[\^?\]?(?:\\.|[^\]])*\]
      | \(\?(?:P<\w+>|<[=!]|[=!]|[a-z-]*:)?
      | \{\d*,?\d*\}
      | [^\\\[(){|?*+.^$]+(?![?*{])  # plain text, less a character that may be left out
      | .""",
    re.VERBOSE | re.DOTALL,
)


def keywords(pattern: str) -> list[bytes]:
    """Lower-case words, one of which is in every match; none if the pattern has no long enough ones."""
    words = _of_alternatives(iter(_TOKEN.findall(pattern)))
    return [word.encode().lower() for word in words] if _selectivity(words) >= SHORTEST else []


def _selectivity(words: list[str]) -> int:
    return min(map(len, words), default=0)


def _of_alternatives(tokens: Iterator[str]) -> list[str]:
    """Consumes tokens up to the end of the enclosing group."""
    branches: list[list[str | list[str]]] = [[]]  # plain text, or the words of anything else
    for token in tokens:
        items = branches[-1]
        if token == ")":
            break
        if token == "|":
            branches.append([])
        elif token[0] == "(":
            inner = _of_alternatives(tokens)
            is_required = token == "(" or token.endswith((":", ">"))
            items.append(inner if is_required else [])
        elif token[0] in "?*{":
            items[-1:] = [[]]
        elif token[0] == "\\":
            items.append([] if token[1:2].isalnum() else token[1:])
        else:
            items.append([] if token[0] in "[.^$+" else token)
    return [word for items in branches for word in _of_sequence(items)]


def _of_sequence(items: list[str | list[str]]) -> list[str]:
    choices = [[""]]
    for item in items:
        if isinstance(item, str):
            choices[-1][0] += item
        else:
            choices += [item, [""]]
    return max(choices, key=_selectivity)
