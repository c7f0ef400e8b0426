"""The files that a build reads: finding them, freezing them into the run, and downloading the rest."""

import contextlib
import hashlib
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from orchestrator.model.errors import InputError
from orchestrator.model.plan import Build
from orchestrator.model.protocols import Host, Work

from .specs import Spec, Variant, source_folders, text_of
from .unpacking import identity, new_folder, short_hash, without_password

_REMEMBER_ABOVE = 1 << 20
_SOURCE_LINE = re.compile(rb"^\s*(?:source|patch)\d*\s*:\s*(\S+)", re.IGNORECASE | re.MULTILINE)
_CHECKSUM_LINE = re.compile(r"^(MD5|SHA256|SHA512) \((.+)\) = ([0-9a-f]+)\s*$", re.MULTILINE)


class Inputs(Struct):
    hashes: dict[str, str]  # by file name; for a download, that of its address
    paths: dict[str, str]
    urls: dict[str, str]
    checksums: dict[str, list[str]]  # from dist-git's `sources` file: an algorithm and a value
    missing: list[str]


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _remembered_hash(path: Path, cache: Path) -> str:
    """Tarballs run to gigabytes, and every plan needs their hashes."""
    if path.stat().st_size < _REMEMBER_ABOVE:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    note = cache / "hashes" / identity(path)
    with contextlib.suppress(OSError):
        return str(note.readlink())
    value = file_hash(path)
    with contextlib.suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.symlink_to(value)
    return value


def _file_name(source: str) -> str:
    """As rpm sees it: what follows the last slash, and in a query the last equals sign."""
    name = source.rpartition("/")[2]
    return name.rpartition("=")[2] if "://" in source else name


def _unused_sources(variant: Variant, spec: Spec) -> list[str]:
    """Also those behind a condition, which may come out differently in the buildroot."""
    lines = (line.decode(errors="replace") for line in _SOURCE_LINE.findall(variant.text))
    return [line.replace("%{name}", spec.name).replace("%{version}", spec.version) for line in lines]


def gather(variant: Variant, spec: Spec, cache: Path, frozen: Path | None) -> Inputs:
    """`frozen` has the files of an earlier plan, for those that have gone since."""
    recipe = variant.recipe
    own = recipe.spec.name
    inputs = Inputs({own: hashlib.sha256(variant.text).hexdigest()}, {own: str(recipe.spec)}, {}, {}, [])
    for source in (*spec.sources, *_unused_sources(variant, spec)):
        name = _file_name(source)
        if name in inputs.hashes:
            continue
        places = [folder / name for folder in source_folders(recipe.spec)]
        places += [Path(unquote(urlsplit(source).path))] if source.startswith("file://") else []
        places = [*filter(recipe.may_use, places), *([frozen / name] if frozen else [])]
        if path := next(filter(Path.is_file, places), None):
            inputs.hashes[name], inputs.paths[name] = _remembered_hash(path, cache), str(path)
        elif source not in spec.sources:
            continue
        elif re.match(r"(https?|ftp)://", source) and "%{" not in source and name not in ("", ".", ".."):
            inputs.hashes[name], inputs.urls[name] = short_hash(source), source
        else:
            inputs.hashes[name] = "missing"
            inputs.missing.append(source)
    listing = recipe.spec.parent / "sources"
    if inputs.urls and listing.is_file():
        inputs.hashes["sources"], inputs.paths["sources"] = file_hash(listing), str(listing)
        for algorithm, name, value in _CHECKSUM_LINE.findall(listing.read_text("utf-8-sig", "replace")):
            inputs.checksums[name] = [algorithm.lower(), value]
    return inputs


def freeze(build: Build, inputs: Path) -> None:
    if (inputs / build.digest).exists():
        return
    with new_folder(inputs / build.digest) as draft:
        for name, path in build.details["paths"].items():
            if name == build.details["spec"]:
                (draft / name).write_bytes(text_of(Path(path)))
            elif Path(path).exists():
                shutil.copy(path, draft / name)
            if not (draft / name).exists() or file_hash(draft / name) != build.inputs[name]:
                raise InputError(f"{path} changed while it was being planned", "Run the command again.")


def downloads(work: Work) -> dict[str, Path]:
    """Kept for one run only: what an address gives may change."""
    urls = work.build.details["urls"]
    return {name: work.inputs / "downloads" / short_hash(url) for name, url in urls.items()}


def fetch(work: Work, local: Host, host: Host) -> str:
    """A line for the log if it fails."""
    for name, path in downloads(work).items():
        url = work.build.details["urls"][name]
        if not path.exists() and (error := _download(url, path, work, local, host)):
            return f"error: Cannot download source {without_password(url)}: {without_password(error)}"
        algorithm, expected = work.build.details["checksums"].get(name, ("", ""))
        if algorithm and (actual := file_hash(path, algorithm)) != expected:
            path.unlink()
            return f"error: checksum mismatch in {name}: `sources` has {expected}, the download {actual}"
    return ""


def _download(url: str, path: Path, work: Work, local: Host, host: Host) -> str:
    """Here if that works, so that all hosts get the same file. Otherwise through the build's host."""
    error = str(local.call("rpm.sources.download", deadline=86400, url=url, path=str(path)))
    if not error or error.startswith("HTTP Error") or host.is_local or host.offline:
        return error
    remote = f"{work.host_folder}/downloads/{work.attempt.token}"
    if host.call("rpm.sources.download", deadline=86400, url=url, path=remote):
        return error
    draft = path.with_suffix("." + work.attempt.token)
    draft.unlink(missing_ok=True)
    host.download(remote, draft)
    draft.rename(path)
    host.call("files.remove", path=remote)
    return ""
