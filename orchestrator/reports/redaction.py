"""Takes tokens and passwords out of what is shared: reports and events."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, unquote

from orchestrator.reports.secrets import Secret, find_secrets, is_secret_name, is_secret_value

HIDDEN = "[redacted]"

_SHORTEST = 4
_DISTINCT = 8  # a shorter secret is hidden only where it stands as a word
_PIECE = 10  # logs wrap and clip their lines, so this much of a long token is hidden too
_LONG_TOKEN = re.compile(r"(?![/~.]|\w+://)(?=.*\d)\S{20,4000}")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s(]{8,}")


def redactions(texts: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """What each text becomes. A secret that one of them gives away is hidden in all."""
    found = {text: list(find_secrets(text)) for text in set(texts)}
    values = {value for text, secrets in found.items() for value in _values(text, secrets)}
    hider = _hider(frozenset(values.union(known, _own_secrets())))
    return {text: hider.hide(text, secrets) for text, secrets in found.items()}


def secret_values(text: str) -> Iterator[str]:
    """The secrets that a text gives away, and that are safe to look for elsewhere."""
    return _values(text, find_secrets(text))


def _values(text: str, secrets: Iterable[Secret]) -> Iterator[str]:
    for start, end, certain in secrets:
        value = text[start:end].strip()
        # Without quotes, where a value ends is a guess: keep each reading.
        first_word = re.split(r"\s", value, maxsplit=1)[0]
        unescaped = re.sub(r"""'"'"'|'\\''""", "'", value)
        readings = {value, first_word, re.split(r"[&;,)]", first_word)[0]}
        readings |= {unescaped, re.sub(r"\\(.)", r"\1", unescaped)}
        yield from (each for each in readings if certain or _RANDOM.fullmatch(each))


def _own_secrets() -> frozenset[str]:
    return _secrets_of(tuple(os.environ.items()))


@lru_cache(maxsize=1)
def _secrets_of(environment: tuple[tuple[str, str], ...]) -> frozenset[str]:
    named = {value for name, value in environment if is_secret_name(name)}
    return frozenset(named.union(*(secret_values(value) for _, value in environment if "://" in value)))


class _Hider:
    def __init__(self, values: frozenset[str]) -> None:
        pieces = {piece for value in values for piece in _pieces(value)}
        self._search = None
        if pieces:
            from ahocorasick_rs import AhoCorasick

            self._search = AhoCorasick(map(_encodable, pieces))

    def hide(self, text: str, secrets: list[Secret]) -> str:
        spans = [(start, end) for start, end, _ in secrets]
        if self._search:
            for _, start, end in self._search.find_matches_as_indexes(_encodable(text), overlapping=True):
                in_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if end - start >= _DISTINCT or not in_word:
                    spans.append((start, end))
        parts: list[str] = []
        done = 0
        for start, end in sorted(spans):
            if start > done or not parts:
                parts += text[done:start], HIDDEN
            parts.append(f"\n{HIDDEN}" * text.count("\n", max(start, done), end))  # lines keep their numbers
            done = max(done, end)
        return "".join(parts) + text[done:]


_hider = lru_cache(maxsize=2)(_Hider)


def _pieces(value: str) -> Iterator[str]:
    value = _encodable(value)
    for form in {value, quote(value, safe=""), unquote(value), *value.splitlines()}:
        if len(form) >= _SHORTEST and is_secret_value(form) and form not in HIDDEN:
            yield form
    if _LONG_TOKEN.fullmatch(value):
        yield from (value[start : start + _PIECE] for start in range(len(value) - _PIECE + 1))


def _encodable(text: str) -> str:
    """The same length, without the lone surrogates that stand for undecodable bytes in a path."""
    return text.encode(errors="replace").decode()
