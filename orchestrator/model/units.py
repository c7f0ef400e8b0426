"""Sizes and durations, as people write them and as we print them."""

import re

MIB = 1024**2
GIB = 1024**3

_NUMBER = r"\d{1,12}(?:\.\d{1,12})?"
_SIZE = re.compile(rf"({_NUMBER})\s*([kmgt])(?:i?b)?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,6})-)?(\d{1,6}):([0-5]\d):([0-5]\d)")
_DAYS_FIRST = re.compile(r"(\d{1,6})-(\d{1,2})(?::([0-5]\d))?")
_PART = re.compile(rf"\s*({_NUMBER})\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_size(text: str) -> int:
    """Bytes. `G`, `GB` and `GiB` are all powers of 1024, as they are to Slurm."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f'"{text}" is not a size; give a number and a unit, as in "128G" or "512 MiB"')
    return int(float(match[1]) * (1 << 10 * ("kmgt".index(match[2].lower()) + 1)))


def parse_duration(text: str) -> float:
    """Seconds, from `90m`, `1h30m` or Slurm's `1-12:00:00`. `12:30` could be hours or minutes: refused."""
    word = text.strip().lower()
    if clock := _CLOCK.fullmatch(word) or _DAYS_FIRST.fullmatch(word):
        return sum(
            int(part or 0) * unit for part, unit in zip(clock.groups(), _SECONDS.values(), strict=False)
        )
    if word and not _PART.sub("", word):
        return sum(float(number) * _SECONDS[unit[0]] for number, unit in _PART.findall(word))
    raise ValueError(f'"{text}" is not a duration; write it as "90m", "1h30m" or "1-12:00:00"')


def size_text(size: float) -> str:
    for unit, name in ((1024 * GIB, "TiB"), (GIB, "GiB"), (MIB, "MiB")):
        if size >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size / 1024:.0f} KiB"


def duration_text(seconds: float) -> str:
    minutes, second = divmod(max(0, round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minute:02}m"
    return f"{minute}m{second:02}s" if minute else f"{second}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: "list[str] | tuple[str, ...]", limit: int = 5) -> str:
    """A list in a sentence, cut short when it is long."""
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
