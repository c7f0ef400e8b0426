"""Has the host's rpm read the recipes."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.model.errors import InputError, nearest
from orchestrator.model.plan import Request
from orchestrator.model.protocols import Host
from orchestrator.model.settings import RpmSettings

from .order import Package
from .recipes import Recipe

_READS_FILES = re.compile(rb"%include|%\{?load\b|%\(|%\{lua")
_INCLUDES = re.compile(rb"%include|%\{?load\b")
_MAX_INCLUDED = 1 << 20
_SWITCH = re.compile(r"(?:(?:--)?(with|without)[ =]+)?(\w+)", re.ASCII)
_CHROOT = re.compile(r"(fedora|.*(?:epel|rhel|centos|alma|rocky).*?)-(rawhide|\d+)[.\d]*-(\w+)")

Switches = tuple[tuple[str, str], ...]  # ("with", "cuda")


class Spec(Struct, frozen=True):
    name: str = ""
    version: str = ""
    sources: tuple[str, ...] = ()  # patches too
    build_requires: tuple[str, ...] = ()
    packages: tuple[Package, ...] = ()
    wrong_arch: bool = False
    error: str = ""


class Variant(Struct, frozen=True):
    """A recipe, and the switches that it is read and built with."""

    recipe: Recipe
    text: bytes
    switches: Switches

    def switched(self, switch: tuple[str, str]) -> "Variant":
        others = (each for each in self.switches if each[1] != switch[1])
        return Variant(self.recipe, self.text, tuple(sorted((*others, switch))))


def text_of(spec: Path) -> bytes:
    """As an editor on Linux would have saved it: rpm and the shell stumble over anything else."""
    try:
        return spec.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    except OSError as error:
        raise InputError(
            f"Cannot read {spec}: {error.strerror}", "Make it readable, or leave it out."
        ) from None


def parse_switch(text: str) -> tuple[str, str]:
    match = _SWITCH.fullmatch(text.strip())
    if not match:
        raise InputError(f'"{text}" is not a switch', "Give the name that the spec's %bcond has.")
    return match[1] or "with", match[2]


def knows(text: bytes, switch: str) -> bool:
    return bool(re.search(rb"(?<![a-zA-Z0-9])%s\b" % switch.encode(), text) or _INCLUDES.search(text))


def variants(recipes: Sequence[Recipe], request: Request, *, strict: bool) -> list[Variant]:
    """A spec gets only the switches that it mentions, so that the others do not count as a change."""
    switches = {parse_switch(f"with {name}") for name in request.rpm_with}
    switches |= {parse_switch(f"without {name}") for name in request.rpm_without}
    texts = [text_of(recipe.spec) for recipe in recipes]
    for sense, name in switches:
        if {("with", name), ("without", name)} <= switches:
            raise InputError(f"--with {name} contradicts --without {name}", "Give only one of them.")
        if strict and not any(knows(text, name) for text in texts):
            declared = (word.decode() for text in texts for word in re.findall(rb"%bcond\w*\s+(\w+)", text))
            raise InputError(f"--{sense} {name}: no spec has such a switch", nearest(name, declared))
    return [
        Variant(recipe, text, tuple(sorted(switch for switch in switches if knows(text, switch[1]))))
        for recipe, text in zip(recipes, texts, strict=True)
    ]


def source_folders(spec: Path) -> tuple[Path, ...]:
    """Beside the spec, and where rpmbuild's own tree has them."""
    return (spec.parent, spec.parent.parent / "SOURCES") if spec.parent.name == "SPECS" else (spec.parent,)


def _files(variant: Variant) -> dict[str, str]:
    """The spec, and the small files beside it if it may read one while it is parsed."""
    files = {}
    if _READS_FILES.search(variant.text):
        words = set(re.findall(r"[\w+-]+", variant.text.decode("latin-1")))
        for folder in filter(Path.is_dir, source_folders(variant.recipe.spec)):
            for path in folder.iterdir():
                if _may_be_read(path, words, variant.recipe):
                    files[path.name] = path.read_bytes().decode("latin-1")
    return files | {variant.recipe.spec.name: variant.text.decode("latin-1")}


def _may_be_read(path: Path, words: set[str], recipe: Recipe) -> bool:
    """Its name may be made by macros, but its ending will stand in the spec."""
    ending = path.name.rpartition(".")[2]
    if ending not in words or ending in ("spec", "patch", "gz", "xz", "bz2", "zst", "zip", "rpm"):
        return False
    return recipe.may_use(path) and path.is_file() and path.stat().st_size <= _MAX_INCLUDED


def _macros(settings: RpmSettings) -> dict[str, str | None]:
    """Specs choose their requirements by distribution, and the host may run another than the chroot."""
    macros: dict[str, str | None] = {}
    if chroot := _CHROOT.fullmatch(Path(settings.chroot or "").name.removesuffix(".cfg")):
        release = "99" if chroot[2] == "rawhide" else chroot[2]
        macros = {"fedora": None, "rhel": None, "_target_cpu": chroot[3]}
        macros["fedora" if chroot[1] == "fedora" else "rhel"] = release
    return macros | settings.macros


def read(
    wanted: Sequence[Variant], settings: RpmSettings, host: Host, launcher: Sequence[str]
) -> tuple[list[Spec], str]:
    """Also returns the architecture of the machine that read them."""
    questions = [
        {
            "name": variant.recipe.spec.name,
            "files": _files(variant),
            "macros": {f"_{sense}_{name}": f"--{sense}-{name}" for sense, name in variant.switches},
        }
        for variant in wanted
    ]
    answer = host.call(
        "rpm.specs.read", deadline=3600, launcher=list(launcher), specs=questions, macros=_macros(settings)
    )
    specs = msgspec.convert(answer["specs"], list[Spec])
    errors = [
        f"{each.recipe.label}: {spec.error}" for each, spec in zip(wanted, specs, strict=True) if spec.error
    ]
    if errors:
        raise InputError(
            "\n".join(errors[:10]) + (f"\nand {len(errors) - 10:,} more" if errors[10:] else ""),
            f"Correct the spec. If it uses a macro that rpm on {host.name} lacks, "
            "install that there or define it under the target's `macros`.",
        )
    return specs, answer["arch"]
