"""Reads easystack files. Every value stays the text that was typed, so version 1.10 is not 1.1."""

from pathlib import Path

import yaml

from orchestrator.model.errors import InputError, nearest
from orchestrator.model.settings import Option

from . import options

MOST_BYTES = 4 << 20
MOST_DEPTH = 20
MOST_OPTIONS = 1000  # in one entry, counting each item of a list
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_FLAGS = dict.fromkeys(("true", "yes", "on", "", "~", "null"), True) | dict.fromkeys(
    ("false", "no", "off"), False
)
_SHAPE = """\
An easystack looks like this:
easyconfigs:
  - zlib-1.3.1.eb
  - CUDA-12.6.0.eb:
      options:
        accept-eula-for: CUDA"""

Entry = tuple[str, tuple[str, ...]]


def read(path: Path) -> list[Entry]:
    """Each entry's recipe, with its options as words."""
    return _Reader(path).entries()


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._words: dict[int, tuple[str, ...]] = {}  # aliases may repeat one table many times
        self._counted = 0

    def _error(self, node: yaml.Node | yaml.Event | None, message: str, fix: str = _SHAPE) -> InputError:
        line = f", line {node.start_mark.line + 1}" if node and node.start_mark else ""
        return InputError(f"{self._path}{line}: {message}", fix)

    def _document(self) -> yaml.Node | None:
        try:
            with self._path.open("rb") as file:
                data = file.read(MOST_BYTES + 1)
            if len(data) > MOST_BYTES:
                raise self._error(None, f"it is larger than {MOST_BYTES >> 20} MiB", "Split it.")
            depth = 0
            for event in yaml.parse(data, _LOADER):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
                    event, yaml.CollectionEndEvent
                )
                if depth > MOST_DEPTH:
                    raise self._error(event, f"it is nested more than {MOST_DEPTH} deep")
            document: yaml.Node | None = yaml.compose(data, _LOADER)
        except OSError as error:
            raise self._error(None, error.strerror or str(error), "") from None
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            fix = "Indent with spaces, not tabs, and put values with a colon in quotes."
            raise InputError(f"{self._path}{line}: this is not valid YAML: {error.problem}", fix) from None
        except yaml.YAMLError:
            raise self._error(None, "this is not text", "Save it as UTF-8.") from None
        return document

    def _table(self, node: yaml.Node | None, what: str, depth: int = 0) -> dict[str, yaml.Node]:
        if isinstance(node, yaml.ScalarNode) and node.value in ("", "~", "null"):
            return {}
        if not isinstance(node, yaml.MappingNode) or depth > MOST_DEPTH:
            raise self._error(node, f"{what} must be lines of `key: value`")
        merged: dict[str, yaml.Node] = {}
        own: dict[str, yaml.Node] = {}
        for key, value in node.value:
            self._count(key)
            name = self._text(key, "a key")
            if name == "<<":
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._count(key)
                    merged = self._table(other, what, depth + 1) | merged
            elif name in own:
                raise self._error(key, f"`{name}` is there twice", "Keep one of them.")
            else:
                own[name] = value
        return merged | own

    def _count(self, node: yaml.Node) -> None:
        self._counted += 1
        if self._counted > MOST_OPTIONS:
            raise self._error(node, f"there are more than {MOST_OPTIONS} keys and values in one entry")

    def _text(self, node: yaml.Node, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode) or "\0" in node.value:
            raise self._error(node, f"{what} must be plain text")
        return str(node.value).strip()

    def entries(self) -> list[Entry]:
        document = self._document()
        top = self._table(document, "the file") if document else {}
        listed = top.get("easyconfigs")
        if listed is None:
            typos = [key for key in top if nearest(key, ["easyconfigs"])]
            hint = f" Did you mean that by `{typos[0]}`?" if typos else ""
            raise self._error(None, f"the key `easyconfigs` is missing.{hint}")
        if not isinstance(listed, yaml.SequenceNode):
            raise self._error(listed, "`easyconfigs` must be a list, with a dash before each recipe")
        return [self._entry(node) for node in listed.value]

    def _entry(self, node: yaml.Node) -> Entry:
        self._counted = 0
        if isinstance(node, yaml.ScalarNode):
            return self._name(node, self._text(node, "a recipe")), ()
        table = self._table(node, "an entry")
        if len(table) != 1:
            raise self._error(
                node, f"an entry must name one recipe, and this has {', '.join(table) or 'none'}"
            )
        ((name, body),) = table.items()
        keys = self._table(body, f"what follows {name}")
        for key in keys.keys() - {"options"}:
            raise self._error(
                keys[key], f"{name} has the unknown key `{key}`. {nearest(key, ['options'])}".strip()
            )
        return self._name(node, name), self._options(keys["options"], name) if keys else ()

    def _name(self, node: yaml.Node, name: str) -> str:
        if not name:
            raise self._error(node, "this entry is empty")
        return name if name.endswith(".eb") else f"{name}.eb"

    def _options(self, node: yaml.Node, recipe: str) -> tuple[str, ...]:
        if id(node) not in self._words:
            table = self._table(node, f"the options of {recipe}")
            values = {name: self._value(table[name], f"`{name}` of {recipe}") for name in sorted(table)}
            self._words[id(node)] = tuple(options.from_table(values))
        return self._words[id(node)]

    def _value(self, node: yaml.Node, what: str) -> Option:
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self._count(item)
            return tuple(self._text(item, f"each item of {what}") for item in node.value)
        text = self._text(node, what)
        return text if getattr(node, "style", None) else _FLAGS.get(text.lower(), text)
