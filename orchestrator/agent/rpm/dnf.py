"""dnf with a configuration of our own, and what its repositories offer."""

import ast
import contextlib
import glob
import os
import re
import tempfile
from typing import Any, Dict, List

from .. import commands, facts, files

HOST_REPOS = "/etc/yum.repos.d"
# Debian's rpm would keep a buildroot's database under the user's home.
MACROS = b"%_dbpath /usr/lib/sysimage/rpm\n%_netsharedpath /proc:/sys:/dev\n"
_MAIN = """[main]
plugins=0
best=1
gpgcheck=1
install_weak_deps=0
skip_if_unavailable=0
tsflags=nocontexts,nocaps
"""
_NAMES_PER_OPTION = 500


def section(name: str, url: str, extra: str = "") -> str:
    fresh = "metadata_expire=0\n" if url.startswith("file:") else ""
    return f"\n[{name}]\nname={name}\nbaseurl={url}\ngpgcheck=0\n{fresh}{extra}"


def _repositories(repos: List[str]) -> str:
    parts = []
    for number, repo in enumerate(repos, 1):
        if repo.startswith("/"):
            with open(repo, encoding="utf-8-sig") as file:
                parts.append("\n" + file.read())
        else:
            parts.append(section(f"repo{number}", repo))
    return "".join(parts)


def command(home: str, root: str, settings: Dict[str, Any], more: str = "") -> List[str]:
    """Writes the configuration into `home`, which must be dnf's $HOME, and returns a call without a verb."""
    path = os.path.join(home, "dnf.conf")
    files.private_folder(home)
    files.write(path, 0, (_MAIN + _repositories(settings["repos"]) + more).encode())
    files.write(os.path.join(home, ".rpmmacros"), 0, MACROS)
    release = settings["releasever"] or facts.describe_platform()["os"].partition(" ")[2].partition(".")[0]
    return [
        "dnf",
        f"--config={path}",
        f"--installroot={root}",
        f"--releasever={release or 'rawhide'}",
        f"--setopt=reposdir={HOST_REPOS if settings['host_repos'] else '/dev/null'}",
        "--setopt=varsdir=/etc/dnf/vars",
    ]


def _mock_options(chroot: str) -> Dict[str, Any]:
    printed = commands.run(["mock", "-r", chroot, "--debug-config-expanded"], timeout=60)["out"]
    parts = re.split(r"^config_opts\['(.+?)'\] = ", printed, flags=re.MULTILINE)[1:]
    options = {}
    for name, value in zip(parts[::2], parts[1::2]):
        with contextlib.suppress(SyntaxError, ValueError):
            options[name] = ast.literal_eval(value.strip())
    return options


def offered(settings: Dict[str, Any], names: List[str]) -> Dict[str, Any]:
    """The `provides` and files with these names that the buildroot's repositories have, or an `error`."""
    more = ""
    if settings["chroot"]:
        options = _mock_options(settings["chroot"])
        text = options.get("dnf.conf") or options.get("yum.conf")
        if not text:
            return {"error": "mock did not show the chroot's repositories"}
        more = "\n" + re.sub(r"^\[main\]\n(?:(?!\[).*\n)*", "", text, flags=re.MULTILINE)
        settings = dict(settings, host_repos=False, releasever=str(options.get("releasever", "")))
    distribution = bool(more or (settings["host_repos"] and glob.glob(HOST_REPOS + "/*.repo")))
    if not distribution and not settings["repos"]:
        return {"provides": [], "no_repositories": True}
    with tempfile.TemporaryDirectory(prefix="orchestrator-dnf-") as home:
        root = os.path.join(home, "root")
        if distribution or not all(repo.startswith("file:") for repo in settings["repos"]):
            # A distribution's metadata takes most of a minute to fetch, so it is kept.
            cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
            root = os.path.join(cache, "orchestrator", "dnf")
        places = [f"--setopt=cachedir={root}/cache", f"--setopt=logdir={home}"]
        try:
            dnf = command(home, root, settings, more) + places
            provides = _query(dnf, home, "--provides", [name for name in names if name[0] != "/"])
            paths = [name for name in names if name[0] == "/"]
            provides += _query(dnf, home, "--provides", paths)
            provides += _query(dnf, home, "--list", sorted(set(paths) - set(provides)))
        except OSError as error:
            urls = {f"'repo{number}'": url for number, url in enumerate(settings["repos"], 1)}
            return {"error": re.sub(r"'repo\d+'", lambda name: urls.get(name[0], name[0]), str(error))}
    return {"provides": provides}


def _query(dnf: List[str], home: str, what: str, names: List[str]) -> List[str]:
    if not names:
        return []
    patterns = [re.sub(r"[][,]", "?", name) for name in names]  # dnf takes these for globs and separators
    filters = [
        "--whatprovides=" + ",".join(patterns[start : start + _NAMES_PER_OPTION])
        for start in range(0, len(patterns), _NAMES_PER_OPTION)
    ]
    answer = commands.run(
        [*dnf, "--quiet", "repoquery", *filters, what], environment={"HOME": home, "LC_ALL": "C.UTF-8"}
    )
    if answer["status"]:
        raise OSError(" ".join(answer["err"].split())[-400:])
    wanted = set(names)
    return [line for line in answer["out"].splitlines() if line.partition(" ")[0] in wanted]
