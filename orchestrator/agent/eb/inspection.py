"""Preflight of one build, while its parsed recipe is at hand."""

import contextlib
import os
import re
from typing import Any, Dict, Iterator, List, Optional

from easybuild.framework import easyblock
from easybuild.framework.easyconfig import easyconfig
from easybuild.tools import LooseVersion, config, modules, version

from .. import files
from . import cuda, extensions, rehearsal, shortcuts, sources, tree
from .availability import Availability
from .problems import Problem, problem, setting
from .recipes import Node
from .rehearsal import UNKNOWN, Finding
from .session import Session, explain

_LICENCE_CHECK = "check_accepted_eula"


class Inspector:
    def __init__(self, session: Session, question: Dict[str, Any]) -> None:
        self._session = session
        self._spare = question["spare"]
        self._thawed, self._folders = question["first"], question["fallback"]
        self._hashes = sources.Hashes(question["hashes"])
        shortcuts.make_easyblocks_harmless()
        sources.only_look()
        self._asked: List[Finding] = []  # by the constructor of an easyblock, which does run

        def note(block: Any, name: Any = None, more_info: Any = None) -> None:
            if not block.cfg["accept_eula"]:
                self._asked.append(Finding("eula", True, name or block.name, more_info))

        setattr(easyblock.EasyBlock, _LICENCE_CHECK, note)
        # Parse hooks have had their say. Those of later steps may yet settle what would block.
        later = [name for name in session.hooks if name.startswith("pre_")]
        self._hook_text = os.fsdecode(files.read(session.option("hooks"), 0, -1)) if later else ""
        self._fetch_hook = "pre_fetch_hook" in later and bool(
            re.search("source|patches|checksum", self._hook_text)
        )

    def inspect(self, recipe: Any, node: Node) -> Dict[str, Any]:
        module = node["module"]
        found: Dict[str, Any] = {"files": [], "downloads": [], "lacking": [], "capabilities": []}
        found["os_packages"] = [
            [each] if isinstance(each, str) else list(each) for each in recipe["osdependencies"]
        ]
        problems = _of_recipe(recipe, module)
        self._asked.clear()
        with _or_warning(problems, module, "its easyblock"):
            name = config.build_option("easyblock") or recipe["easyblock"]
            # Some easyblocks only pass everything on to another.
            block = easyconfig.get_easyblock_class(name, name=recipe["name"])(recipe).fetch_step.__self__
            block.update_config_template_run_step()
            with _or_warning(problems, module, "its sources"):
                problems += self._of_sources(block, module, found)
            problems += self._of_steps(block, module, found)
        return dict(found, problems=problems, hashes=self._hashes.take_new())

    def _of_sources(self, block: Any, module: str, found: Dict[str, Any]) -> List[Problem]:
        findings = rehearsal.Rehearsal(block, _surely_loaded(block.cfg)).run("fetch")
        fetches = [finding.certain for finding in findings if finding.kind == "fetches"]
        if not fetches or _module_only(block):
            return []
        certain = any(fetches) and not self._fetch_hook
        sorting = Availability(self._session, block, module, certain)
        spare = [f"{self._spare}/builds/{tree.flat(module)}"] if self._spare else []
        # A frozen recipe has its patches there, and a recipe that --try made has left them behind.
        first = spare if spare and block.cfg.path.startswith((self._spare, *self._thawed)) else []
        last = spare + (self._folders if self._session.tweaking else [])
        for source in sources.of_block(block, first, last):
            sorting.add(source, self._hashes)
        found.update(files=sorting.files, downloads=sorting.downloads, lacking=sorting.lacking)
        found["own_fetch"] = not certain or bool(block.cfg.get("source_deps"))
        return sorting.problems

    def _of_steps(self, block: Any, module: str, found: Dict[str, Any]) -> List[Problem]:
        loaded = _surely_loaded(block.cfg)
        toolkit = loaded.get("CUDA") or loaded.get("CUDAcore")
        pattern = _LICENCE_CHECK + ("|compute_capabilities|get_cuda_cc" if toolkit else "")
        steps = rehearsal.MODULE_ONLY_STEPS if _module_only(block) else ()
        findings = (
            rehearsal.Rehearsal(block, loaded).run(*steps) if rehearsal.mentions(block, pattern) else []
        )
        for component in () if steps else getattr(block, "comp_instances", ()):
            part = component[1] if isinstance(component, tuple) else component
            if rehearsal.mentions(part, pattern):
                # A bundle runs only some steps of its components.
                findings += rehearsal.Rehearsal(part, loaded).run("configure", "build", "install")
        problems: List[Problem] = []
        licences = [] if block.cfg["accept_eula"] else list(findings)
        with _or_warning(problems, module, "its extensions"):
            # --skip leaves out those that are installed.
            certain = not (config.build_option("skip") or block.cfg["skip"])
            for part in () if steps else extensions.mentioning(block, _LICENCE_CHECK):
                if not part.cfg["accept_eula"]:
                    licences += rehearsal.Rehearsal(part, loaded).run_as_extension(certain)
        problems += self._of_licences(block.cfg, module, licences + self._asked)
        if "nvidia-compilers" not in loaded:  # which bring capabilities of their own
            problems += self._of_capabilities(block.cfg, module, toolkit, findings, found)
        return problems

    def _of_licences(self, recipe: Any, module: str, findings: List[Finding]) -> List[Problem]:
        accepted = config.build_option("accept_eula_for") or []
        problems = {}
        for finding in sorted(
            (each for each in findings if each.kind == "eula"), key=lambda each: each.certain
        ):
            name = recipe["name"] if finding.name is UNKNOWN else str(finding.name)
            if name in accepted or any(_matches(pattern, name) for pattern in accepted):
                continue
            certain = finding.certain and finding.name is not UNKNOWN and "accept_eula" not in self._hook_text
            where = f" ({finding.url})" if isinstance(finding.url, str) else ""
            message = f"the licence (EULA) of {name} is not accepted" + (
                "" if certain else ", and may be needed"
            )
            fix = f"Read it{where}. If you agree, {setting('accept-eula-for', ','.join([*accepted, name]))}."
            problems[name] = problem(module, "license", message, fix, certain)
        return list(problems.values())

    def _of_capabilities(
        self, recipe: Any, module: str, toolkit: Optional[str], findings: List[Finding], found: Dict[str, Any]
    ) -> List[Problem]:
        own = recipe["cuda_compute_capabilities"]
        capabilities = config.build_option("cuda_compute_capabilities") or own
        templated = "cuda_" in recipe.rawtxt and bool(
            cuda.TEMPLATE.search(repr([each[0] for each in recipe._config.values()]))
        )
        hooked = bool(re.search("compute_capabilities|cuda_cc", self._hook_text))
        if not capabilities:
            needs = [each.certain for each in findings if toolkit and each.kind == "needs-capabilities"] + [
                True
            ] * templated
            return [cuda.unset(module, any(needs) and not hooked)] if needs else []
        if not toolkit:
            return []
        found["capabilities"] = [capabilities] if isinstance(capabilities, str) else list(capabilities)
        used = templated or own or any(each.certain for each in findings if each.kind == "reads-capabilities")
        beyond = cuda.beyond(module, toolkit, found["capabilities"], bool(used) and not hooked)
        return [beyond] if beyond else []


@contextlib.contextmanager
def _or_warning(problems: List[Problem], module: str, what: str) -> Iterator[None]:
    """An easyblock may only miss its dependencies, which are not built yet."""
    try:
        yield
    except (Exception, SystemExit) as error:
        message = f"{what} could not be checked: {explain(error)[:300]}"
        problems.append(problem(module, "recipe", message, "If the build fails at once, that is why.", False))


def _module_only(block: Any) -> bool:
    return bool(config.build_option("module_only") or block.cfg.get("module_only"))


def _matches(pattern: str, name: str) -> bool:
    with contextlib.suppress(re.error):
        return bool(re.match(pattern, name))
    return False


def _surely_loaded(recipe: Any) -> Dict[str, str]:
    listed = [*(recipe.toolchain.tcdeps or ()), *recipe.dependencies(), recipe["toolchain"]]
    return {each["name"]: each["version"] for each in listed if each["name"] and each["version"]}


def _of_recipe(recipe: Any, module: str) -> List[Problem]:
    problems = []
    wanted, variable = recipe["easybuild_version"], modules.get_software_root_env_var_name(recipe["name"])
    if wanted and LooseVersion(wanted) > version.VERSION:
        message = f"it needs EasyBuild {wanted}, and this is {version.VERSION}"
        problems.append(problem(module, "recipe", message, "Update EasyBuild."))
    if os.environ.get(variable) and recipe["name"] not in (config.build_option("allow_loaded_modules") or ()):
        message = f"a module of {recipe['name']} is loaded (${variable} is set), so eb refuses to build it"
        problems.append(problem(module, "configure", message, f"Run `module unload {recipe['name']}` first."))
    return problems
