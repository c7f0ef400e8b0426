"""Finds a build by enough of its name."""

from collections.abc import Callable, Sequence

from orchestrator.model.errors import InputError, nearest
from orchestrator.model.units import some


def pick(word: str, names: Sequence[str], where: str) -> str:
    """`PyTorch` means PyTorch/2.1 even beside PyTorch-bundle/2.1."""
    folded = word.casefold()
    tests: tuple[Callable[[str], bool], ...] = (
        lambda name: name == word,
        lambda name: folded in (name.casefold(), *name.casefold().split("/")[-2:-1]),
        lambda name: name.casefold().replace("/", "-") == folded.removesuffix(".eb"),
        lambda name: name.casefold().startswith(folded),
        lambda name: folded in name.casefold(),
    )
    for test in tests:
        found = list(dict.fromkeys(filter(test, names)))
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f'"{word}" fits several builds: {some(found, 8)}', "Give more of the name.")
    close = nearest(word, names) or nearest(word, [name.partition("/")[0] for name in names])
    raise InputError(
        f'There is no "{word}" {where}', close or f"There are: {some(list(names), 8) or 'none'}."
    )
