"""Places the Python packages that easyconfigs pin, using pip, which knows the site's mirror and proxy.

    pip_sources.py FOLDER EASYCONFIG...

What pip cannot get is left for the build to download from the recipe's own addresses.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from easybuild.framework.easyconfig.parser import EasyConfigParser


class Source(NamedTuple):
    name: str
    version: str
    filename: str
    checksum: str
    on_index: bool


def sources(recipe: str) -> Iterator[Source]:
    for name, version, options in EasyConfigParser(recipe).get_config_dict().get("exts_list", ()):
        template = options.get("source_tmpl") or options["sources"][0]["filename"]
        filename = template % {"name": name, "namelower": name.lower(), "version": version}
        yield Source(name, version, filename, options["checksums"][0], "source_urls" not in options)


def download(wanted: list[Source], folder: Path) -> str:
    """Returns pip's complaint, if it has one. A file reaches the folder whole or not at all."""
    lines = [f"{source.name}=={source.version} --hash=sha256:{source.checksum}" for source in wanted]
    lines += [f"--no-binary {source.name}" for source in wanted if not source.filename.endswith(".whl")]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text("\n".join(lines))
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "-d", scratch, "-r", requirements]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            return done.stderr
        for source in wanted:
            Path(scratch, source.filename).rename(folder / source.filename)
    return ""


def main(folder: Path, recipes: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pinned = {source for recipe in recipes for source in sources(recipe)}
    missing = sorted(source for source in pinned if not (folder / source.filename).exists())
    if usual := [source for source in missing if source.on_index]:
        print(f"Downloading {len(usual)} pinned sources with pip", file=sys.stderr)
        print(download(usual, folder), end="", file=sys.stderr)
    for source in missing:
        if not source.on_index:  # only some sites mirror these, so a failure is no news
            download([source], folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
