"""Recognises secrets by where they stand in a text, or by their shape."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_LONG_WORDS = ("token", "secret", "password", "passwd", "passphrase", "credential", "apikey", "accesskey")
_SHORT_WORDS = ("pass", "sshpass", "pwd", "pw", "key", "auth", "cookie", "jwt", "pat", "creds", "webhook")

# In lower case: a line with none of the clues gives no secret away by its place.
PHRASES = ("authorization", "bearer ", "cookie:", "sshpass", "curl ", "login ")
CLUES = (
    *_LONG_WORDS,
    *(word + after for word in _SHORT_WORDS for after in "=:_-'\""),
    *(before + word + " " for word in _SHORT_WORDS for before in "_-"),
    *(f"_{word}{digit}" for word in _SHORT_WORDS for digit in range(10)),
    *PHRASES,
    "://",
)

# What a name ends with when its value only describes a secret, or says where one is kept.
_DESCRIPTIVE = re.compile(r"file|path|dir|sock|name|user|type|method|count|len(gth)?|size|stdin|helper|env")
_SWITCHES = ("no", "with", "without", "enable", "disable", "use", "have", "test")
_MODULE_VARIABLES = ("EBROOT", "EBVERSION", "EBDEVEL", "EBEXTSLIST")
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_NO_SECRET = re.compile(r"(?i:true|false|none|null|yes|no|on|off)|\d{0,3}|\*+|\$\{?[A-Z_]+\}?|\[redacted\]")

# Only single characters repeat possessively: early releases of Python 3.11 get that wrong for groups.
_QUOTED = r"""'[^'\n]*+'|"(?:[^"\\\n]|\\.)*"|\\"(?:[^\\\n]|\\[^"])*\\\""""
_UNCLOSED = r"""\\?['"][^\n]*"""
_WORD = r"""(?:\\ |[^\s'"]|['"](?=\w))+"""
_VALUE = rf"(?:\$?(?:{_QUOTED})(?:\\')?)+|{_UNCLOSED}|{_WORD}"
_NAME = r"(?<![\w-])(?P<name>[\w-]{2,100}+)"
_NOT_A_CALL = r"(?![\w.:>-]+\()"

# Each has a `name`, which must look secret, and a `value`.
_NAMED = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # `env` quotes nothing, so the value is the rest of the line.
        r"^[ \t*-]*+(?:export )?(?P<name>[A-Z_][A-Z\d_]*+) ?= ?(?P<value>[^\s'\"][^\r\n]*)",
        rf"""{_NAME}=(?=(?P<value>'[^'\n]*+\n[^']{{0,8000}}+'|"[^"\n]*+\n[^"]{{0,8000}}+")$)""",
        rf"""{_NAME}(?:\\?['"]\]?)?(?: ++=>? *+|=)(?!=){_NOT_A_CALL}(?=(?P<value>{_VALUE}))""",
        rf"""['"]{_NAME}\\?['"][ \t]*+:[ \t]*+[bu]?(?=(?P<value>{_QUOTED}|{_UNCLOSED}|\d+))""",
        rf"""\(['"](?P<name>[A-Z\d_]++)['"], ?(?=(?P<value>{_QUOTED}))""",
        rf"""(?<![\w-])(?P<name>--[\w-]++)(?:[ \t]++|['"], ?)(?!['"]?-)(?=(?P<value>{_VALUE}))""",
        rf"\b(?:setenv|set -g?x) {_NAME} +(?P<value>{_VALUE})",
        rf"^[ \t<>-]*+(?!PASS:){_NAME}:[ \t]++(?P<value>[^\r\n]+)",
        rf"""(?<![\w-])(?P<name>\w++-[\w-]++|[A-Z\d]++_\w++|(?i:password)): ++(?=(?P<value>{_VALUE}))""",
        # EasyBuild's record of a change to the environment.
        rf"variable {_NAME} set to (?P<value>.*?)(?: \(previous(?:ly undefined| value: (?P<old>'.*'))\))?$",
    )
)
_PLACED = tuple(
    re.compile(pattern)
    for pattern in (
        r"://[^\s/:@]*+:(?P<value>(?!\d+/)[^\s@]{1,500}+(?:@[^\s/@'\"]++)*)@",
        r"(?:https?|ftps?)://(?P<value>[^\s/:@]{16,}+)(?::[^\s/@]*+)?@",
        r"[?&](?i:(?:x-\w+-)?sig(?:nature)?|key|auth|jwt)=(?P<value>[^\s&'\"]+)",
        r"(?i:authorization)\\?['\"]? *[:=] *\\?['\"]?(?:[A-Za-z][\w-]{2,20} +)?(?P<value>[^'\"\r\n]+)",
        r"\b[Bb]earer +(?P<value>(?=[a-z]*[^a-z\s])[\w.~+/=-]{8,})",
        r"\b(?:Set-)?Cookie: *(?P<value>[^'\r\n]+)",
        rf"\b(?:sshpass|(?:docker|podman|skopeo|registry) login\b[^\n]{{0,200}}?) -p ?(?P<value>{_VALUE})",
        rf"\bcurl\b[^\n]{{0,500}}? (?:-u|--user)[ =]?['\"]?[^\s:]+:(?P<value>{_WORD})",
        r"\blogin +\S+ +password +(?P<value>\S+)",
    )
)
_SHAPES = re.compile(
    r"\b(?:gh[pousr]_[A-Za-z\d]{16,}|github_pat_\w{16,}|gl(?:pat|rt|dt|cbt|ptt)-[\w.-]{16,}|hf_[A-Za-z\d]{24,}"
    r"|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z\d]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|npm_[A-Za-z\d]{30,}"
    r"|(?:sk|nvapi|pypi)-(?=[\w-]{0,60}[A-Z])[\w-]{32,}|[sr]k_live_\w{16,}|hvs\.[\w-]{20,}"
    r"|dckr_pat_[\w-]{16,}|eyJ[\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]*)?|hooks\.slack\.com/services/[\w/]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)"
    # An excerpt may start in the middle of a key.
    r"|(?m:^)(?=.{0,99}[a-z])(?=.{0,99}[A-Z])(?=.{0,99}\d)(?:[A-Za-z\d+/]{64}|[A-Za-z\d+/]{70})(?m:\r?$)"
    r"|(?m:^)[A-Za-z\d+/=]++\r?\n-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----"
)
_CLUE = re.compile("|".join((*_LONG_WORDS, *_SHORT_WORDS, *PHRASES, "://")))


class Secret(NamedTuple):
    start: int
    end: int
    certain: bool  # False where the name may as well be a program's own, as in `token = next`


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    parts = [part.lower() for part in _NAME_PART.findall(name)]
    if not parts or name.startswith(_MODULE_VARIABLES) or _DESCRIPTIVE.fullmatch(parts[-1]):
        return False
    if any(part.endswith(_LONG_WORDS) or part in ("secrets", "credentials") for part in parts):
        return not (parts[0] in _SWITCHES and name.startswith("--") and parts[-1] not in _LONG_WORDS)
    if len(parts) == 1:
        return parts[0] in ("sshpass", "pass", "jwt") or name in ("_auth", "KEY", "AUTH")
    # `sort_key` and `opt_pass` are common in programs, so lower case takes more.
    if name.isupper():
        return parts[0] != "pass" and any(part in _SHORT_WORDS for part in parts)
    return parts[-1] == "key" and parts[-2] in ("api", "access", "private", "license", "account", "auth")


def is_secret_value(value: str) -> bool:
    return not _NO_SECRET.fullmatch(value)


def find_secrets(text: str) -> Iterator[Secret]:
    """The stretches of a text to hide. They may overlap."""
    for match in _SHAPES.finditer(text):
        yield Secret(*match.span(), certain=False)
    if not _CLUE.search(text.lower()):
        return
    for pattern in _PLACED:
        for match in pattern.finditer(text):
            yield from _value(match, "value", certain=True)
    for pattern in _NAMED:
        for match in pattern.finditer(text):
            name = match["name"]
            if is_secret_name(name):
                certain = name.isupper() or name.startswith("--") or "passw" in name.lower()
                for group in ("value", "old"):
                    if match.groupdict().get(group):
                        yield from _value(match, group, certain)


def _value(match: re.Match[str], group: str, certain: bool) -> Iterator[Secret]:
    """Leaves the quotes standing, so that the line still reads as it did."""
    value, start = match[group], match.start(group)
    opening = re.match(r"""[\\$]?(['"])""", value)
    if opening:
        start += opening.end()
        value = value[opening.end() :].removesuffix(opening[0].lstrip("$"))
    if is_secret_value(value if opening else value.rstrip(",;)}]")) and value != "[redacted]":
        yield Secret(start, start + len(value), certain)
