"""One recipe, parsed by EasyBuild and described as plain data."""

import codecs
import contextlib
import functools
import hashlib
import os
from typing import Any, Dict, Iterator, List, Optional

from easybuild.framework.easyconfig import easyconfig
from easybuild.tools import config
from easybuild.tools.module_naming_scheme.utilities import det_full_ec_version
from easybuild.tools.toolchain import utilities as toolchains

from .. import files
from .session import Session, explain

Node = Dict[str, Any]


def parse(path: str, hidden: Optional[bool], wanted: Optional[Dict[str, Any]] = None) -> List[Any]:
    """`wanted` is the dependency that the file was found for."""
    if wanted is None and not config.build_option("try_to_generate"):
        return list(easyconfig.process_easyconfig(path, build_specs=config.build_option("build_specs")))
    parsed = easyconfig.process_easyconfig(path, hidden=hidden)
    if wanted:
        easyconfig.verify_easyconfig_filename(path, wanted, parsed_ec=parsed)
    return list(parsed)


def forget(path: str) -> None:
    """An easyblock changes the recipe that it is given, so that must not be used again."""
    for validate in (True, False):
        for hidden in (True, False):
            easyconfig._easyconfigs_cache.pop((path, validate, hidden, False), None)


def forget_all() -> None:
    easyconfig._easyconfigs_cache.clear()
    easyconfig._easyconfig_files_cache.clear()
    easyconfig.get_toolchain_hierarchy.clear()
    toolchains._initial_toolchain_instances.clear()


@contextlib.contextmanager
def remembering_absence() -> Iterator[None]:
    """The robot looks for each dependency under every subtoolchain, and remembers only what it finds."""
    find = easyconfig.robot_find_easyconfig
    easyconfig.robot_find_easyconfig = functools.lru_cache(maxsize=None)(find)
    try:
        yield
    finally:
        easyconfig.robot_find_easyconfig = find


def skip_indexes(paths: List[str]) -> None:
    """The robot walks every folder for an index, and then looks for the file itself anyway."""
    easyconfig._path_indexes.update(dict.fromkeys(paths, ()))


def found_by_robot() -> Dict[str, str]:
    """Every file that the robot has found in this process, by the name that it looks for."""
    return {
        f"{name}-{version}.eb": path for (name, version), path in easyconfig._easyconfig_files_cache.items()
    }


def content(path: str) -> bytes:
    """Without what editors add."""
    data = files.read(path, 0, -1).replace(b"\r\n", b"\n")
    return data[len(codecs.BOM_UTF8) :] if data.startswith(codecs.BOM_UTF8) else data


def hash_of(path: str) -> str:
    return hashlib.sha256(content(path)).hexdigest()


def exposure(recipe: Any) -> List[str]:
    """In a hierarchy, the module that must be loaded before this recipe's can be seen."""
    naming = easyconfig.ActiveMNS()
    if easyconfig.is_system_toolchain(recipe["toolchain"]["name"]) or not recipe.mod_subdir:
        return []
    return [naming.det_short_module_name(recipe.toolchain.as_dict())]


def _dependency(session: Session, dependency: Dict[str, Any], build_only: bool) -> Dict[str, Any]:
    module = dependency.get("full_mod_name") or easyconfig.ActiveMNS().det_full_module_name(dependency)
    described = {"module": module, "build_only": build_only, "installed": session.tool.exist([module])[0]}
    if dependency.get("external_module"):
        return dict(described, external=True)
    name, version = dependency["name"], det_full_ec_version(dependency)
    keys = ("name", "version", "versionprefix", "versionsuffix", "toolchain")
    return dict(
        described,
        version=version,
        file=f"{name}-{version}.eb",
        path=easyconfig.robot_find_easyconfig(name, version),
        hidden=bool(dependency.get("hidden")),
        wanted={key: dependency[key] for key in keys if key in dependency},
    )


def _cap(recipe: Any) -> Optional[int]:
    # EasyBuild 4 has `maxparallel` and `parallel`; 5 renamed both.
    names = [name for name in ("max_parallel", "maxparallel", "_parallelLegacy") if name in recipe._config]
    if "_parallelLegacy" not in names:
        names.append("parallel")
    return min((int(recipe[name]) or 1 for name in names if recipe[name] is not None), default=None)


def _setting(recipe: Any, name: str) -> Any:
    return recipe.get_ref(name) if name in recipe._config else None


def describe(session: Session, parsed: Dict[str, Any]) -> Node:
    recipe, naming = parsed["ec"], easyconfig.ActiveMNS()
    base = config.install_path("data" if _setting(recipe, "data_sources") else "software")
    loaded = {
        dependency["full_mod_name"]
        for dependency in recipe.get_ref("dependencies")
        if "full_mod_name" in dependency
    }
    dependencies = [
        _dependency(session, each, bool(each.get("build_only")) and each["full_mod_name"] not in loaded)
        for each in parsed["dependencies"]
    ]
    return {
        "module": parsed["full_mod_name"],
        "name": recipe["name"],
        "version": det_full_ec_version(recipe),
        "path": parsed["spec"],
        "origin": parsed.get("original_spec") or parsed["spec"],
        "hash": hash_of(parsed["spec"]),
        "hidden": bool(recipe.hidden),
        "dependencies": dependencies,
        "installdir": os.path.join(os.path.abspath(base), naming.det_install_subdir(recipe)),
        "links": list(naming.det_module_symlink_paths(recipe)),
        "load": [*exposure(recipe), recipe.short_mod_name],
        "load_paths": [*naming.det_init_modulepaths(recipe), recipe.mod_subdir],
        "wrapper": recipe["easyblock"] == "ModuleRC",
        "in_place": any(_setting(recipe, name) for name in ("keeppreviousinstall", "module_only", "skip")),
        "restricted": bool(_setting(recipe, "group")),
        "iterates": "builddependencies" in recipe.iterate_options or bool(recipe.get_ref("multi_deps")),
        "cap": _cap(recipe),
    }


def failure(error: BaseException, path: str) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start} is not UTF-8, which is all that EasyBuild reads; save it as UTF-8"
    text = explain(error)
    for opening in (f"Failed to process easyconfig {path}: ", "Parsing easyconfig file failed: "):
        text = text.replace(opening, "", 1)
    return text
