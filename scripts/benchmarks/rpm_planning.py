"""Planning a folder of spec files, beside one serial pass of rpmspec over them."""

import os
import random
import sys
import tempfile
from pathlib import Path

from measuring import Row, timed

ORCHESTRATOR = Path(sys.executable).with_name("orchestrator")
SPEC = """Name: p{number}
Version: 1.{number}
Release: 1%{{?dist}}
Summary: A library
License: MIT
Source0: https://example.org/%{{name}}-%{{version}}.tar.gz
Patch0: fix.patch
%bcond_without check
BuildRequires: gcc make
{build_requires}
%description
A library.
%package devel
Summary: Its headers
Requires: %{{name}}%{{?_isa}} = %{{version}}-%{{release}}
{requires}
%description devel
Its headers.
%prep
%setup -q
%build
%configure
%make_build
%install
%make_install
%files
%{{_libdir}}/libp{number}.so.*
%files devel
%{{_libdir}}/pkgconfig/p{number}.pc
"""
FORMS = ("p{0}-devel", "p{0}-devel >= 1.{0}", "pkgconfig(p{0})", "(p{0}-devel or other)")


def _write_specs(folder: Path, count: int) -> list[Path]:
    chance = random.Random(count)
    paths = []
    for number in range(count):
        needs = [chance.choice(FORMS).format(other) for other in chance.sample(range(number), min(number, 4))]
        path = folder / f"p{number}" / f"p{number}.spec"
        path.parent.mkdir(parents=True)
        path.with_name("fix.patch").write_text(str(number))
        build_requires = "\n".join(f"BuildRequires: {need}" for need in needs)
        requires = f"Requires: {needs[0]}" if needs else ""
        path.write_text(SPEC.format(number=number, build_requires=build_requires, requires=requires))
        paths.append(path)
    return paths


def _seconds(command: list[str | Path], folder: Path, repeats: int) -> float:
    """The median. Each run has an empty state folder, so nothing is remembered between them."""
    times = []
    for repeat in range(repeats):
        environment = {name: value for name, value in os.environ.items() if name != "ORCHESTRATOR_CONFIG"}
        environment |= {"ORCHESTRATOR_STATE_DIR": f"{folder}/state{repeat}", "XDG_CONFIG_HOME": str(folder)}
        timing = timed(command, environment, folder)
        if timing.status:
            raise SystemExit(f"{command[0]} {command[1]} exited with {timing.status}")
        times.append(timing.seconds)
    return sorted(times)[repeats // 2]


def measure(quick: bool) -> list[Row]:
    sizes, repeats = ((200, 400), 1) if quick else ((200, 2000), 3)
    rows, ours = [], []
    for count in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            specs = _write_specs(folder / "specs", count)
            ours.append(_seconds([ORCHESTRATOR, "plan", "--json", folder / "specs"], folder, repeats))
            loop = 'for spec; do rpmspec -q --buildrequires "$spec" || exit; done'
            each = _seconds(["sh", "-c", loop, "sh", *specs], folder, repeats)
            once = _seconds(["rpmspec", "-q", "--buildrequires", *specs], folder, repeats)
        peer = f"rpmspec on each: {each:.2f} s (one call for all: {once:.2f} s)"
        ratio = f"{each / ours[-1]:.1f}x"
        rows.append(
            Row(f"Plan {count:,} specs", f"{ours[-1]:.2f} s", peer, ratio, "no slower", ours[-1] <= each)
        )
    growth, linear = ours[1] / ours[0], sizes[1] / sizes[0]
    what = f"From {sizes[0]:,} specs to {sizes[1]:,}"
    return [
        *rows,
        Row(what, f"{growth:.1f}x the time", f"linear: {linear:g}x", "", "linear", growth <= linear),
    ]


if __name__ == "__main__":
    for row in measure("--quick" in sys.argv):
        print(*row, sep="  |  ")
