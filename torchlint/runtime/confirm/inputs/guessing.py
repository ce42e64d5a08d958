"""What to try for a parameter, best first: from its annotation, its default, its uses and its name."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType

import torch

from torchlint.runtime.confirm.bench import roles
from torchlint.runtime.confirm.bench.roles import says
from torchlint.runtime.confirm.inputs.choices import (
    FORMS,
    Choice,
    Constant,
    Data,
    Instance,
    Kind,
    Omitted,
    Record,
)


def _constants(*sources: str) -> list[Choice]:
    return [Constant(source) for source in sources]


_SIZES = _constants("shape[-1]", "shape[1]", "shape[0]", "2", "1", "3", "8", "-1", "0")
_AXES = _constants("-1", "1", "0")
_NUMBERS = _constants("0.5", "2.0", "0.01")
_SHAPES = _constants("shape", "shape[-2:]", "shape[-1:]", "(3, 3)", "[shape[-1]] * 2", "(0.5, 0.5)")
_FLAGS = _constants("False", "True")
_NETWORKS = _constants(
    *("nn.Linear(shape[-1], shape[-1])", "nn.Identity()", "nn.MSELoss()", "nn.CrossEntropyLoss()"),
    *("torch.mul", "nn.Identity"),
)
_BY_NAME = {
    "eps": "1e-6",
    "epsilon": "1e-6",
    "device": "torch.device('cpu')",
    "dtype": "torch.float32",
    "reduction": "'mean'",
    "optimizer": "torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=0.1)",
}
_INDEX_POSITION = {
    **dict.fromkeys(("one_hot", "embedding"), 0),
    **dict.fromkeys(("cross_entropy", "nll_loss"), 1),
    **dict.fromkeys(("gather", "index_select", "index_add", "scatter", "scatter_add"), 1),
}
"""Among the arguments of the method, or of the function in `torch.nn.functional`."""
_TAKE_SIZES = {"range", "arange", "eye", "zeros", "ones", "view", "reshape", "topk", "Linear", "Embedding"}
_FAMILIAR = (torch.Tensor, torch.nn.Module, dict, list, str)
_MAPPING = {"items", "keys", "get"}


@dataclass(frozen=True)
class Guess:
    name: str
    choices: tuple[Choice, ...]
    fields: tuple["Guess", ...] = ()


class Uses:
    """For the source of each name, attribute and subscript, the nodes that it stands in."""

    def __init__(self, trees: Iterable[ast.AST]) -> None:
        self._parents: dict[str, list[tuple[ast.AST, ast.AST]]] = defaultdict(list)
        for parent in (node for tree in trees for node in ast.walk(tree)):
            for child in ast.iter_child_nodes(parent):
                if isinstance(child, (ast.Name, ast.Attribute, ast.Subscript)):
                    self._parents[ast.unparse(child)].append((child, parent))

    def spellings(self, name: str) -> list[str]:
        """Itself, and the attributes and names that it is assigned to."""
        stores = [
            parent
            for child, parent in self.of([name])
            if isinstance(parent, ast.Assign) and parent.value is child
        ]
        return [name, *(ast.unparse(store.targets[0]) for store in stores)]

    def of(self, spellings: Iterable[str]) -> list[tuple[ast.AST, ast.AST]]:
        return [use for spelling in spellings for use in self._parents.get(spelling, ())]


def guess(parameter: inspect.Parameter, uses: Uses, module: ModuleType, *, constructs: bool) -> Guess:
    name, default = parameter.name, parameter.default
    spellings = uses.spellings(name)
    annotation = (
        "" if parameter.annotation is parameter.empty else inspect.formatannotation(parameter.annotation)
    )
    found = _guess(name, spellings, uses, list(_annotated(annotation, name, module)), constructs)
    if default is parameter.empty:
        return found
    others: Sequence[Choice] = found.choices[:12]
    if isinstance(default, bool):
        others = _constants(repr(not default))
    elif isinstance(default, (int, float, str)):
        numbers = _SIZES[:4] if isinstance(default, int) else _NUMBERS[:2]
        others = [*_compared(uses.of(spellings)), *([] if isinstance(default, str) else numbers)]
    elif default is not None:
        others = []
    return Guess(name, (Omitted(), *others), found.fields)


def _guess(name: str, spellings: list[str], uses: Uses, annotated: list[Choice], constructs: bool) -> Guess:
    found = uses.of(spellings)
    keys, attributes = _fields(found)
    form = "{}[{!r}]" if keys else "{}.{}"
    fields = tuple(
        _guess(field, [form.format(spelling, field) for spelling in spellings], uses, [], not keys)
        for field in keys or attributes
    )
    known = _constants(_BY_NAME[name]) if name in _BY_NAME else []
    record = [Record(keyed=bool(keys))] if fields else []
    first = [*known, *annotated, *record, *_used(name, found), *_named(name, found, constructs)]
    rest = [*_tensors("real"), *_tensors("index")[:5], *_tensors("bool")[:3], *_SIZES[:4], *_NUMBERS[:1]]
    rest += [
        Data("real", "same", "in a list"),
        Data("complex"),
        Data("index", "edges"),
        *_NETWORKS[:2],
        *_SHAPES[:2],
    ]
    return Guess(name, tuple(dict.fromkeys([*first, *rest, *_constants("None")])), fields)


def _tensors(kind: Kind) -> list[Choice]:
    forms = list(FORMS)
    if kind in ("index", "length"):
        forms[:2] = forms[1::-1]
    return [Data(kind, form) for form in forms]


def _named_tensors(name: str) -> list[Choice]:
    if says(name, roles.MASK):
        return [Data("bool"), Data("binary"), *_tensors("bool")[1:8], *_tensors("binary")[1:8]]
    if says(name, roles.INDEX) and not says(name, roles.SIGNED | roles.UNIT):
        kind: Kind = "length" if says(name, roles.LENGTH) else "index"
        return [*[Data(kind, "edges")] * ("edge" in name), *_tensors(kind)[:4], Data("binary")]
    return [Data()]


def _annotated(annotation: str, name: str, module: ModuleType) -> Iterator[Choice]:
    words = re.findall(r"\w+", annotation)
    many = bool({word.lower() for word in words} & {"list", "tuple", "sequence", "iterable"})
    yield from _constants(*re.findall(r"(?<=[\[ ])'[\w -]+'", annotation) if "Literal" in words else ())
    if any(word.endswith("Tensor") for word in words):
        if many and "Union" not in words and "|" not in annotation:
            yield Data("real", "same", "in a list")
        elif {"Dict", "dict", "Mapping"} & set(words):
            return
        yield from _tensors("index")[:4] if "LongTensor" in words else _named_tensors(name)
        return
    for word in words:
        kind = vars(module).get(word)
        if word in ("Module", "Callable"):
            yield from _NETWORKS
        elif many and word in ("int", "float"):
            yield from _SHAPES if word == "int" else [Data("real", "one for each sample", "as a list")]
        elif word == "int":
            yield from _SIZES
        elif word in ("float", "bool"):
            yield from _NUMBERS if word == "float" else _FLAGS
        elif isinstance(kind, type) and kind.__module__ != "typing":
            yield Instance(kind)


def _fields(found: Sequence[tuple[ast.AST, ast.AST]]) -> tuple[list[str], list[str]]:
    keys, attributes = [], []
    for child, parent in found:
        match parent:
            case ast.Subscript(slice=ast.Constant(value=str(key))) if parent.value is child:
                keys.append(key)
            case ast.Attribute(attr=name):
                attributes.append(name)
    familiar = all(any(hasattr(kind, name) for kind in _FAMILIAR) for name in attributes)
    return list(dict.fromkeys(keys)), [] if familiar else list(dict.fromkeys(attributes))


def _compared(found: Sequence[tuple[ast.AST, ast.AST]]) -> list[Choice]:
    tests = [parent for _, parent in found if isinstance(parent, (ast.Compare, ast.Match))]
    values = [node.value for test in tests for node in ast.walk(test) if isinstance(node, ast.Constant)]
    return _constants(*dict.fromkeys(repr(value) for value in values if isinstance(value, (str, int))))[:8]


def _used(name: str, found: Sequence[tuple[ast.AST, ast.AST]]) -> Iterator[Choice]:
    yield from (
        choice for choice in _compared(found) if isinstance(choice, Constant) and "'" in choice.source
    )
    for child, parent in found:
        match parent:
            case ast.Call() if parent.func is child:
                yield from _NETWORKS[2:4] if len(parent.args) > 1 else _NETWORKS[:2]
                yield from _NETWORKS
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)):
                # `torch.gather` takes the tensor first.
                arguments = parent.args[ast.unparse(parent.func) == f"torch.{called}" :]
                position = _INDEX_POSITION.get(called.removesuffix("_"), len(arguments))
                if arguments[position : position + 1] == [child]:
                    yield from _tensors("index")[:4]
                elif called in _TAKE_SIZES and not _is_tensor(found):
                    yield from _SIZES
            case ast.keyword(arg="dim" | "axis"):
                yield from _AXES
            case ast.keyword(arg="keepdim") | ast.If() | ast.IfExp() if (
                getattr(parent, "test", child) is child
            ):
                yield from _FLAGS
            case ast.UnaryOp(op=ast.Invert()):
                yield from _tensors("bool")[:8]
            case ast.Subscript() if parent.slice is child:
                yield from _named_tensors(name) if says(name, roles.MASK) else _tensors("index")[:2]
            case ast.Attribute(attr=method) if method in _MAPPING:
                yield from (Data("real", "same", "by name"), Data("real", "scalar", "by number"))
            case ast.For(target=target) | ast.comprehension(target=target) if parent.iter is child:
                if isinstance(target, ast.Tuple):
                    yield from (Data("index", "one for each sample", "in batches"), Data(held="in batches"))
                yield Data(held="in a list")


def _is_tensor(found: Sequence[tuple[ast.AST, ast.AST]]) -> bool:
    return any(
        isinstance(parent, (ast.Attribute, ast.Subscript)) and parent.value is child
        for child, parent in found
    )


def _named(name: str, found: Sequence[tuple[ast.AST, ast.AST]], constructs: bool) -> Iterator[Choice]:
    if not _is_tensor(found):
        if name in ("dim", "axis") and not constructs:
            yield from _AXES
        elif name.endswith("shape"):
            yield from _SHAPES
        elif says(name, roles.NUMBER):
            yield from _NUMBERS
        elif says(name, roles.NETWORK) and not says(name, roles.SIZE | roles.SIGNED):
            yield from _NETWORKS[:2] if constructs else ()
        elif constructs or re.fullmatch(r"(n|num)_\w+|\w+_(size|dim|len)|[nk]|count|size", name):
            yield from _SIZES if says(name, roles.SIZE) or not roles.named_domain(name) else _NUMBERS
    yield from _named_tensors(name)
