"""The values that a project's command lines, YAML files and recipes give to its settings.

A setting is known by its last name alone, so two of one name share their values.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torchlint.program.reads import SETTING, Ledger

Value = Any
"""A number, a string, a truth value or None. Ellipsis for one that is computed."""
Setting = tuple[str, Value]

_FLAG = re.compile(r"(?<![\w-])--([A-Za-z][\w.-]*)(?:[ =]+(?!--|\\)([^\s`]+))?")
_WORDS = {"true": True, "false": False, "null": None, "none": None, "~": None, "": None}


class Configured(NamedTuple):
    values: tuple[Value, ...]
    origins: tuple[str, ...]
    """For each value, the name of a file that gives it."""


class Configuration:
    """The project's settings, with each look at one noted."""

    def __init__(self, settings: Callable[[], Mapping[str, Configured]], ledger: Ledger) -> None:
        self._settings = settings
        self._ledger = ledger

    def get(self, name: str) -> Configured | None:
        self._ledger.reads.add(SETTING + name)
        return self._settings().get(name) if name else None

    def __bool__(self) -> bool:
        self._ledger.reads.add(SETTING)
        return bool(self._settings())


UNCONFIGURED = Configuration(dict, Ledger())


def merged(files: Iterable[tuple[Path, Iterable[Setting]]]) -> dict[str, Configured]:
    """Less the settings that may be computed, and those that only a recipe or an assignment mentions."""
    found: dict[str, dict[str, tuple[Value, str]]] = {}
    declared = set()
    for path, settings in files:
        for name, value in settings:
            found.setdefault(name.lstrip("+"), {}).setdefault(repr(value), (value, path.name))
            declared.add(name)
    return {
        name: Configured(*zip(*values.values(), strict=True))
        for name, values in sorted(found.items())
        if name in declared and repr(...) not in values
    }


def of_call(name: str, call: ast.Call) -> Iterator[Setting]:
    if name == "add_argument":
        yield from _of_argument(call)
    elif name == "set_defaults" or name.endswith(("Trainer", "TrainingArguments")):
        yield from (
            (keyword.arg, literal(keyword.value))
            for keyword in call.keywords
            if keyword.arg and (name == "set_defaults" or literal(keyword.value) is not ...)
        )


def _of_argument(call: ast.Call) -> Iterator[Setting]:
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    flags = [text for one in (named.get("dest"), *call.args) if isinstance(text := literal(one), str)]
    if not flags:
        return
    name = _name(flags[0] if "dest" in named else max(flags, key=lambda flag: flag.startswith("--")))
    action = literal(named.get("action"))
    default = literal(named["default"]) if "default" in named else {"store_true": False}.get(action)
    default = True if action == "store_false" and "default" not in named else default
    is_open = "nargs" in named or "required" in named or not any(flag.startswith("-") for flag in flags)
    choices = named.get("choices")
    if isinstance(choices, ast.List | ast.Tuple | ast.Set):
        yield from ((name, literal(choice)) for choice in choices.elts)
    elif is_open or choices or action not in (None, "store", "store_true", "store_false"):
        yield name, ...
    elif isinstance(default, str) and isinstance(advice := literal(named.get("help")), str):
        yield from ((name, word) for word in re.findall(r"[\w-]+", advice))  # It often lists the choices.
    if action in ("store_true", "store_false"):
        # A recipe's `--no-bias` may be how `bias` becomes false.
        yield from ((name, ...) for flag in flags if flag.startswith("--") and _name(flag) != name)
    yield name, default


def of_assignment(target: ast.Attribute, value: ast.expr) -> Iterator[Setting]:
    """`args.warm = True` adds a value. `_C.MODEL.SCALE = 30`, as yacs has it, declares one."""
    if not (isinstance(target.value, ast.Name) and target.value.id == "self"):
        yield "+" * (not target.attr.isupper()) + target.attr, literal(value)


def literal(node: ast.expr | None) -> Value:
    match node:
        case None:
            return None
        case ast.Constant(value=None | int() | float() | str() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
            return -number
    return ...


def of_text(path: Path, text: str) -> list[Setting]:
    """Of a YAML file, or of the flags in a shell script or a README. One that does not parse has none."""
    if path.suffix not in (".yaml", ".yml"):
        flags = _FLAG.findall(text)
        return [("+" + _name(flag), _typed(value) if value else True) for flag, value in flags]
    import yaml

    try:
        documents = list(yaml.compose_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except (yaml.YAMLError, RecursionError):
        return []
    pending, seen, settings = [("", document) for document in documents], set(), []
    for name, node in pending:
        if isinstance(node, yaml.ScalarNode):
            settings.append((name, _typed(node.value)))
        elif (name, id(node)) not in seen:  # An alias may lead back, or be used many times.
            seen.add((name, id(node)))
            if isinstance(node, yaml.MappingNode):
                pending += [(_name(str(key.value)), value) for key, value in node.value]
            else:
                pending += [(name, item) for item in node.value]
            settings.append((name, ...))
    return settings


def _name(flag: str) -> str:
    return flag.rpartition(".")[2].lstrip("-").replace("-", "_")


def _typed(text: str) -> Value:
    text = text.strip("'\"")
    if "$" in text:
        return ...
    try:
        return float(text)
    except ValueError:
        return _WORDS.get(text.lower(), text)
