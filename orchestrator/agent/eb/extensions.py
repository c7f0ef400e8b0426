"""The easyblocks of a recipe's extensions, chosen as eb chooses them."""

import functools
from typing import Any, Dict, Iterator, Optional

from easybuild.framework.easyconfig import easyconfig
from easybuild.framework.extension import Extension
from easybuild.tools import config

from . import rehearsal


@functools.lru_cache(maxsize=None)
def _class(easyblock: Optional[str], name: Optional[str] = None) -> Any:
    found = easyconfig.get_easyblock_class(
        easyblock, name=name, error_on_failed_import=False, error_on_missing_easyblock=False
    )
    return found if found and issubclass(found, Extension) else None


def _class_of(recipe: Any, name: str, options: Dict[str, Any]) -> Any:
    chosen = options.get("easyblock") or recipe.get_ref("exts_default_options").get("easyblock")
    general = recipe.get_ref("exts_classmap").get(name) or recipe.get_ref("exts_defaultclass")
    return (_class(chosen) if chosen else _class(None, name)) or (general and _class(general))


def mentioning(block: Any, pattern: str) -> Iterator[Any]:
    """Making one parses the recipe again, so only those are made whose source has the pattern."""
    recipe = block.cfg
    if config.build_option("skip_extensions") or "extensions" in recipe.get_ref("skipsteps"):
        return
    described: Any = []
    for index, entry in enumerate(recipe.get_ref("exts_list")):
        parts: Any = [entry] if isinstance(entry, str) else entry
        name = easyconfig.resolve_template(parts[0], recipe.template_values)
        kind = _class_of(recipe, name, parts[2] if len(parts) > 2 else {})
        if kind and rehearsal.mentions(kind, pattern):
            described = described or block.collect_exts_file_info(fetch_files=False, verify_checksums=False)
            yield kind(block, described[index])
