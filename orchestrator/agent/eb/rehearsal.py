"""Follows an easyblock's steps through its source, without running them, to see what they would demand.

Conditions that depend only on the recipe and the configuration are evaluated. Behind any other condition,
what is found is not certain.
"""

import ast
import functools
import inspect
import re
from typing import Any, Callable, Dict, Iterator, List, NamedTuple

_STEPS = (
    *("fetch", "check_readiness", "extract", "patch", "prepare", "configure", "build", "test", "install"),
    *("extensions", "post_install", "post_processing", "sanity_check", "make_module"),
)
MODULE_ONLY_STEPS = ("check_readiness", "prepare", "sanity_check", "make_module")
_EXTENSION_STEPS = {  # and their names in EasyBuild 4
    "pre_install_extension": "prerun",
    "install_extension": "run",
    "post_install_extension": "postrun",
}
_HARMLESS_FUNCTIONS = {
    "LooseVersion",
    "any",
    "all",
    "bool",
    "build_option",
    "enumerate",
    "int",
    "isinstance",
    "len",
    "str",
}
_HARMLESS_METHODS = {"endswith", "get", "join", "lower", "replace", "split", "startswith", "upper"}
_CAPABILITIES = re.compile(r"compute.capabilit|cuda_(cc|sm|int)_", re.I)
UNKNOWN = object()


class Finding(NamedTuple):
    kind: str  # "eula", "fetches", "reads-capabilities" or "needs-capabilities"
    certain: bool
    name: Any = None
    url: Any = None


class _Unknown(Exception):
    pass


@functools.lru_cache(maxsize=None)
def _syntax(function: Any) -> Any:
    try:
        # The `if` lets an indented method parse.
        tree: Any = ast.parse(
            "if 1:\n" * (function.__qualname__ != function.__name__) + inspect.getsource(function)
        )
    except (OSError, SyntaxError, TypeError):
        return None
    return next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)


@functools.lru_cache(maxsize=None)
def _calls(node: ast.AST) -> List[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)]


@functools.lru_cache(maxsize=None)
def _variables(node: ast.AST) -> List[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


@functools.lru_cache(maxsize=None)
def _compiled(node: Any) -> Any:
    """None if evaluating it could change something."""
    for call in _calls(node):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        ours = name in ("get_software_root", "get_software_version", "get_cuda_cc_template_value")
        if not ours and name not in (
            _HARMLESS_FUNCTIONS if isinstance(call.func, ast.Name) else _HARMLESS_METHODS
        ):
            return None
    return compile(ast.Expression(node), "<easyblock>", "eval")


@functools.lru_cache(maxsize=None)
def _speaks_of_capabilities(node: ast.AST) -> bool:
    return bool(_CAPABILITIES.search(ast.dump(node)))


class _Overlay:
    """The easyblock or its recipe, less what the steps would have changed by now."""

    def __init__(self, real: Any) -> None:
        self._real = real
        self._changed: Dict[str, Any] = {}

    def _value(self, name: str, read: Callable[[], Any]) -> Any:
        value = self._changed[name] if name in self._changed else read()
        if value is UNKNOWN:
            raise _Unknown
        return value

    def __getattr__(self, name: str) -> Any:
        return self._value(name, lambda: getattr(self._real, name))

    def __getitem__(self, name: str) -> Any:
        return self._value(name, lambda: self._real[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self._value(name, lambda: self._real.get(name, default))


class _Frame:
    def __init__(self, function: Any, owner: Any, names: Dict[str, Any]) -> None:
        self.function = function
        self.owner = owner  # the class that defines it
        self.names = names
        self.may_have_returned = False


class Rehearsal:
    def __init__(self, block: Any, loaded: Dict[str, str]) -> None:
        """`loaded` has the versions of the modules that the build surely loads."""
        self._classes = type(block).__mro__
        self._self, self._recipe = _Overlay(block), _Overlay(block.cfg)
        # eb itself fills these in as it goes.
        self._self._changed.update(
            dict.fromkeys(("ext_instances", "exts", "start_dir"), UNKNOWN), cfg=self._recipe
        )
        self._recipe._changed["start_dir"] = UNKNOWN
        self._skipped = block.cfg.get_ref("skipsteps")
        self._loaded = loaded
        self._stack: List[Any] = []
        self.findings: List[Finding] = []

    def run(self, *only: str) -> List[Finding]:
        for step in only or _STEPS:
            if step.replace("_", "") not in self._skipped:
                self._method(self._classes, step + "_step", {}, certain=True)
        return self.findings

    def run_as_extension(self, certain: bool) -> List[Finding]:
        own = _own_classes(self._classes[0])
        for name, old in _EXTENSION_STEPS.items():
            self._method(self._classes, old if any(old in vars(each) for each in own) else name, {}, certain)
        return self.findings

    def _version(self, name: str, **_: Any) -> str:
        if name not in self._loaded:
            raise _Unknown  # a dependency may load it
        return self._loaded[name]

    def _value(self, node: Any, frame: _Frame) -> Any:
        if isinstance(node, ast.BoolOp):
            return self._either(node, frame)
        code = _compiled(node)
        if not code:
            return UNKNOWN
        names = {**frame.function.__globals__, **frame.names}
        names.update(get_software_root=self._version, get_software_version=self._version)
        names["enumerate"] = lambda *arguments: list(enumerate(*arguments))
        if any(names.get(name) is UNKNOWN for name in _variables(node)):
            return UNKNOWN
        try:
            return eval(code, names)
        except Exception:
            return UNKNOWN

    def _either(self, node: ast.BoolOp, frame: _Frame) -> Any:
        doubt, value = False, None
        for operand in node.values:
            value = self._value(operand, frame)
            doubt = doubt or value is UNKNOWN
            if value is not UNKNOWN and bool(value) == isinstance(node.op, ast.Or):
                return value
        return UNKNOWN if doubt else value

    def _method(self, classes: Any, name: str, arguments: Dict[Any, Any], certain: bool) -> None:
        owner = next((each for each in classes if name in vars(each)), None)
        if owner and name == "fetch_step" and owner.__module__.startswith("easybuild.framework"):
            self.findings.append(Finding("fetches", certain))
        elif owner and name == "check_accepted_eula":
            licence = arguments.get("name", arguments.get(0)) or self._self.name
            self.findings.append(
                Finding("eula", certain, licence, arguments.get("more_info", arguments.get(1)))
            )
        elif owner:
            self._enter(vars(owner)[name], owner, arguments, certain)

    def _enter(self, function: Any, owner: Any, arguments: Dict[Any, Any], certain: bool) -> None:
        ours = inspect.isfunction(function) and not function.__module__.startswith(
            ("easybuild.framework", "easybuild.tools")
        )
        syntax = _syntax(function) if ours and function not in self._stack else None
        if not syntax:
            return
        code = function.__code__
        names = dict.fromkeys((*code.co_varnames, *code.co_cellvars), UNKNOWN)
        parameters = list(code.co_varnames[: code.co_argcount])
        if "*" not in arguments:
            names.update(zip(reversed(parameters), reversed(function.__defaults__ or ())))
        if owner and parameters:
            names[parameters.pop(0)] = self._self
        for index, name in enumerate(parameters):
            names[name] = arguments.get(index, arguments.get(name, names[name]))
        self._stack.append(function)
        self._block(syntax.body, _Frame(function, owner, names), certain)
        self._stack.pop()

    def _block(self, statements: List[Any], frame: _Frame, certain: bool) -> bool:
        """Whether it surely leaves the function."""
        return any(
            self._statement(each, frame, certain and not frame.may_have_returned) for each in statements
        )

    def _statement(self, node: Any, frame: _Frame, certain: bool) -> bool:
        if isinstance(node, ast.If):
            return self._branch(node, frame, certain)
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            return False
        if isinstance(node, ast.With) or (isinstance(node, ast.Try) and not node.handlers):
            return self._block(node.body + getattr(node, "finalbody", []), frame, certain)
        if hasattr(node, "body"):  # a loop, or a `try` that may swallow the error
            self._forget(getattr(node, "target", None), frame)
            if isinstance(node, ast.For) and not _may_leave(node):
                items = self._value(node.iter, frame)
                self._block(node.body, frame, certain and isinstance(items, (list, tuple)) and bool(items))
            for part in (
                node.body,
                node.orelse,
                *(handler.body for handler in getattr(node, "handlers", ())),
            ):
                self._block(part, frame, False)
            return False
        self._follow_calls(node, frame, certain)
        if isinstance(node, ast.Assign):
            value = self._value(node.value, frame)
            for target in node.targets:
                self._assign(target, value, frame, certain)
        elif isinstance(node, (ast.AugAssign, ast.AnnAssign)):
            self._forget(node.target, frame)
        elif isinstance(node, ast.Raise):
            said = [self._value(each, frame) for call in _calls(node)[:1] for each in call.args[:1]]
            if _speaks_of_capabilities(node) or _CAPABILITIES.search(str(said)):
                self.findings.append(Finding("needs-capabilities", certain))
        frame.may_have_returned |= isinstance(node, ast.Return)
        return isinstance(node, (ast.Return, ast.Raise))

    def _branch(self, node: ast.If, frame: _Frame, certain: bool) -> bool:
        self._follow_calls(node.test, frame, certain and not isinstance(node.test, ast.BoolOp))
        test = self._value(node.test, frame)
        if test is not UNKNOWN:
            return self._block(node.body if test else node.orelse, frame, certain)
        before, outcomes = frame.names, []
        for part in (node.body, node.orelse):
            frame.names = dict(before)
            if not self._block(part, frame, False):
                outcomes.append(frame.names)
        first = outcomes[0] if outcomes else before
        frame.names = {
            name: value if value is outcomes[-1].get(name) else UNKNOWN
            for name, value in first.items()
            if outcomes
        }
        return not outcomes

    def _assign(self, target: Any, value: Any, frame: _Frame, certain: bool) -> None:
        if isinstance(target, ast.Name):
            frame.names[target.id] = value
        elif isinstance(target, ast.Attribute) and self._value(target.value, frame) is self._self:
            self._self._changed[target.attr] = value if certain else UNKNOWN
        else:
            self._forget(target, frame)

    def _forget(self, target: Any, frame: _Frame) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            for each in target.elts:
                self._forget(each, frame)
        elif isinstance(target, ast.Subscript) and self._value(target.value, frame) is self._recipe:
            key = (
                target.slice if isinstance(target.slice, ast.expr) else target.slice.value
            )  # before Python 3.9
            self._recipe._changed[self._value(key, frame)] = UNKNOWN
        elif isinstance(target, ast.Subscript):
            self._forget(target.value, frame)
        elif isinstance(target, ast.Name) or (isinstance(target, ast.Attribute) and target.attr != "cfg"):
            owner = self._value(target.value, frame) if isinstance(target, ast.Attribute) else self._self
            if owner is self._self:
                self._assign(target, UNKNOWN, frame, False)

    def _follow_calls(self, node: Any, frame: _Frame, certain: bool) -> None:
        if not isinstance(node, ast.Raise) and _speaks_of_capabilities(node):
            self.findings.append(Finding("reads-capabilities", certain))
        for call in _calls(node):
            sure = certain and not _has_choices(node)
            if isinstance(call.func, ast.Attribute):
                self._follow_method(call, call.func, frame, sure)
            elif isinstance(call.func, ast.Name):
                function = frame.function.__globals__.get(call.func.id)
                if getattr(function, "__module__", "") == frame.function.__module__:
                    self._enter(function, None, dict(self._arguments(call, frame)), sure)

    def _follow_method(self, call: ast.Call, method: ast.Attribute, frame: _Frame, certain: bool) -> None:
        name, receiver = method.attr, method.value
        if isinstance(receiver, ast.Call) and getattr(receiver.func, "id", "") == "super":
            after = self._value(receiver.args[0], frame) if receiver.args else frame.owner
            if after in self._classes:
                later = self._classes[self._classes.index(after) + 1 :]
                self._method(later, name, dict(self._arguments(call, frame)), certain)
            return
        target = self._value(receiver, frame)
        if target is self._recipe and name == "get_cuda_cc_template_value":
            arguments = dict(self._arguments(call, frame))
            if arguments.get("required", arguments.get(1, True)) is True:
                self.findings.append(Finding("needs-capabilities", certain))
        elif target is self._recipe and name == "update" and call.args:
            self._recipe._changed[self._value(call.args[0], frame)] = UNKNOWN
        elif target is self._self:
            self._method(self._classes, name, dict(self._arguments(call, frame)), certain)
        elif inspect.isclass(target) and target in self._classes:
            self._method(target.__mro__, name, dict(self._arguments(call, frame, first=-1)), certain)
        elif name in ("add", "append", "extend", "insert", "pop", "remove", "setdefault", "update"):
            self._forget(receiver, frame)

    def _arguments(self, call: ast.Call, frame: _Frame, first: int = 0) -> Iterator[Any]:
        for index, argument in enumerate(call.args, first):
            yield (
                ("*", UNKNOWN) if isinstance(argument, ast.Starred) else (index, self._value(argument, frame))
            )
        for keyword in call.keywords:
            yield keyword.arg or "*", self._value(keyword.value, frame)


def _may_leave(loop: ast.For) -> bool:
    return any(isinstance(each, (ast.Break, ast.Continue)) for each in ast.walk(loop))


@functools.lru_cache(maxsize=None)
def _has_choices(node: ast.AST) -> bool:
    choices = (ast.IfExp, ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.BoolOp)
    return any(isinstance(each, choices) for each in ast.walk(node))


def _own_classes(kind: type) -> List[type]:
    return [each for each in kind.__mro__[:-1] if not each.__module__.startswith("easybuild.framework")]


def mentions(block: Any, pattern: str) -> bool:
    """Whether a rehearsal of an easyblock, or of one of that class, could find anything."""
    own = _own_classes(block if isinstance(block, type) else type(block))
    return any(_module_mentions(inspect.getmodule(each), pattern) for each in own)


@functools.lru_cache(maxsize=None)
def _module_mentions(module: Any, pattern: str) -> bool:
    try:
        return bool(re.search(pattern, inspect.getsource(module)))
    except (OSError, TypeError):
        return False
