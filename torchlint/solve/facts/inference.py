"""Working out the facts of nodes, on demand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

from torchlint.domains import dtypes
from torchlint.domains.dtypes import BOOL, COMPLEX, FLOAT32, FLOAT64, INTEGER, Dtype
from torchlint.domains.ranges import (
    BINARY,
    FINITE,
    INF,
    NAN,
    NON_ZERO,
    NOT_FINITE,
    ZERO,
    Range,
    between,
    exactly,
    rounded,
    stored,
)
from torchlint.model.options import Options
from torchlint.ops import OPERATIONS, OpSpec, Role, Setting, transfers
from torchlint.ops.autocast import Autocast
from torchlint.solve.facts import narrowing, presumptions, propagation
from torchlint.solve.facts.record import TEXT, Facts, Kind, Source, either
from torchlint.solve.graph.nodes import Node, Site, Unknown, alternatives
from torchlint.solve.graph.numbering import Numbering

T = TypeVar("T")

_LONGEST_CHAIN = 6_000
_DEEPEST_LOOP = 2
_CONTAINERS = frozenset({"join", "tuple", "collection", "append", "dict"})
_TESTS = frozenset({"is", "is_not", "in", "not_in"})
_OBJECTS = frozenset({"slice", "finfo"})


class Inference:
    """Call it with a node for that node's facts.

    `autocast` is that of the callers, where no `with` in view says otherwise. With `doubts`, whatever is out
    of view is data that needs a gradient, unless its name stands in for it: such facts may serve as proof.
    """

    def __init__(
        self,
        options: Options,
        longest_chain: int = _LONGEST_CHAIN,
        *,
        autocast: Autocast | None = None,
        doubts: bool = False,
    ) -> None:
        self.doubts = doubts
        self._longest_chain = longest_chain
        self.options = options
        self.autocast = autocast
        self.precision = dtypes.BY_NAME[options.precision]
        self._any_value = stored(FINITE, self.precision)
        self.number = Numbering()
        self.exact_number = Numbering(exact=True)
        self._known: dict[Hashable, Any] = {}
        self._open: set[Node] = set()
        self._open_loops = 0

    @cached_property
    def doubting(self) -> Inference:
        return Inference(self.options, autocast=self.autocast, doubts=True)

    def __call__(self, node: Node) -> Facts:
        facts: Facts | None = self._known.get(node)
        if facts is None:
            if node in self._open:
                return _CYCLIC
            if len(self._open) > self._longest_chain:
                return Facts(Kind.UNKNOWN, self._any_value, Source.DATA, gradient=True)
            self._open.add(node)
            self._known[node] = facts = self._infer(node)
            self._open.remove(node)
        return facts

    def remember(self, key: Hashable, compute: Callable[[], T], meanwhile: T) -> T:
        """`meanwhile` answers a question that turns out to depend on itself."""
        if key not in self._known:
            self._known[key] = meanwhile
            self._known[key] = compute()
        known: T = self._known[key]
        return known

    def range(self, node: Node, at: Node) -> Range:
        """The values of `node`, given the tests that are passed on the way to `at`."""
        return narrowing.narrowed(node, at.given, self)

    def is_arbitrary(self, facts: Facts) -> bool:
        """Whether nothing at all is known of a tensor, so that no further look can change that."""
        is_data = facts.source is Source.DATA and facts.gradient and facts.is_tensor
        return is_data and facts.dtype is None and not facts.peak and self._any_value <= facts.range

    def format(self, facts: Facts) -> Dtype:
        """What a value is rounded to."""
        return facts.dtype or (FLOAT64 if facts.kind is Kind.NUMBER else self.precision)

    def autocast_at(self, site: Site | None) -> Autocast | None:
        while site and site.term.mode.autocast is None:
            site = site.unit.caller
        if site is None:
            return self.autocast
        mode = site.term.mode
        return Autocast(dtypes.BY_NAME[mode.half], mode.on_cpu) if mode.autocast and mode.half else None

    def apply(self, node: Node, ranges: Sequence[Range], dtype: Dtype | None = None) -> Range:
        """What the node's operation gives for operands in `ranges`."""
        spec = OPERATIONS[node.op]
        settings = tuple([self.setting(node, name) for name in spec.settings])
        return _apply(spec, tuple(ranges), settings, dtype or self.format(self(node)))

    def apply_by_default(self, node: Node, ranges: Sequence[Range]) -> Range:
        """What it would give if it were passed no option."""
        spec = OPERATIONS[node.op]
        settings = tuple([Setting.of(spec.signature.defaults.get(name)) for name in spec.settings])
        return _apply(spec, tuple(ranges), settings, self.format(self(node)))

    def setting(self, node: Node, name: str) -> Setting:
        """What is known of an operation's argument."""
        spec = OPERATIONS[node.op]
        if (position := spec.position(name)) is not None:
            facts = self(node.operands[position])
            return Setting(..., facts.range, facts.integral)
        if (option := node.option(name)) is None or (value := node.literal(name)) is None:
            is_hidden = "*" in node.options and name not in node.options
            return Setting(...) if is_hidden else Setting.of(spec.signature.defaults.get(name))
        return Setting(value, self(option).range, self(option).integral)

    def dtype_named(self, node: Node) -> Dtype | None:
        """The dtype that an expression such as `torch.half` or `x.dtype` stands for."""
        if node.op == "input" and node.sources and node.operand.op == "external":
            # A caller may pass a narrower one, so only a default that is narrow itself says anything.
            default = self.dtype_named(node.operand)
            return default if default and default.is_half else None
        if node.op == "constant" and isinstance(node.detail, str):
            return dtypes.BY_NAME.get(node.detail.rpartition(".")[2])
        if node.op == "join" and len(named := set(map(self.dtype_named, alternatives(node)))) == 1:
            return named.pop()
        if node.op == "attribute" and node.detail == "dtype":
            return self(node.operand).dtype
        if node.op == "external":
            return (
                FLOAT64
                if node.detail == "builtins.float"
                else dtypes.BY_NAME.get(node.detail.rpartition(".")[2])
            )
        return self(node).dtype if self(node).is_tensor else None

    def _infer(self, node: Node) -> Facts:
        op = node.op
        if op == "where":
            return self._of_choice(node)
        if op in OPERATIONS:
            return propagation.of_operation(node, self)
        if op in _CONTAINERS:
            return either([self(operand) for operand in node.operands if not operand.is_none])
        match op:
            case "constant":
                return _of_constant(node.detail)
            case "given":
                facts = self(node.operand)
                values = narrowing.narrowed(node.operand, node.detail, self)
                return facts if values == facts.range else replace(facts, range=values)
            case "unknown" if (why := Unknown.of(node)) and why.facts:
                return presumptions.of_edge(node, why.facts(), self)
            case "input":
                return presumptions.of_parameter(node, self)
            case "attribute":
                return presumptions.of_attribute(node, self)
            case "call" | "network":
                return presumptions.of_call(node, self)
            case "loop":
                return presumptions.of_state(node, self._of_loop(node))
            case "or":
                first, second = map(self, node.operands)
                return either([replace(first, range=first.range & NON_ZERO), second])
            case "position":
                return Facts(Kind.NUMBER, between(0, 2.0**40), Source.STATE, INTEGER, integral=True)
            case "grad":
                return Facts(Kind.TENSOR, stored(FINITE, self.precision), Source.DATA)
            case "format":
                return TEXT
        if op in _TESTS or op in _OBJECTS:
            return Facts(Kind.NUMBER, BINARY if op in _TESTS else FINITE)
        return presumptions.outside(node, self, Kind.UNKNOWN, Source.STATE)

    def _of_choice(self, node: Node) -> Facts:
        branches = [self(operand) for operand in node.operands[1:]]
        facts = either(branches)
        if node.library == "python" or (node.spelled == "store" and branches[1].kind is Kind.NUMBER):
            return replace(facts, kind=Kind.NUMBER, gradient=False)
        if node.spelled == "store":
            facts = replace(facts, dtype=branches[1].dtype)
        else:
            dtype = None if facts.kind is Kind.NUMBER else facts.dtype
            facts = replace(
                facts, kind=Kind.TENSOR, dtype=dtype, source=max(facts.source, self(node.operand).source)
            )
        return replace(facts, range=rounded(facts.range, self.format(facts)), may_be_number=False)

    def _of_loop(self, node: Node) -> Facts:
        """Guess, work one iteration out from the guess, and widen the guess until it holds."""
        guess = self(node.operand)
        if len(node.sources) == 1:
            return guess
        if self.is_arbitrary(guess):
            return replace(guess, range=guess.range | NOT_FINITE)
        unknown = replace(guess, range=FINITE, integral=False, peak=None, dtype=None)
        if self._open_loops >= _DEEPEST_LOOP:
            return unknown
        self._open_loops += 1
        # What led here may lie on the loop itself, and is then worked out again from the guess.
        size, outer, self._open = len(self._known), self._open, set()
        self._known[node] = guess
        try:
            for _ in range(4):
                self._known[node] = guess
                facts = either([guess, *map(self, node.operands[1:])])
                if facts == guess:
                    return guess
                while len(self._known) > size + 1:
                    self._known.popitem()
                guess = replace(facts, range=_widened(guess.range, facts.range), peak=None)
            return replace(guess, range=guess.range | FINITE)
        finally:
            self._open_loops, self._open = self._open_loops - 1, outer


_CYCLIC = Facts()


def _widened(old: Range, new: Range) -> Range:
    if new <= old:
        return old
    low = old.low if new.low >= old.low else 0 if new.low >= 0 else -INF
    high = old.high if new.high <= old.high else 0 if new.high <= 0 else 1 if new.high <= 1 else INF
    return between(low, high) | NAN


def _of_constant(value: object) -> Facts:
    if isinstance(value, complex):
        return Facts(Kind.NUMBER, NON_ZERO & FINITE if value else exactly(0), Source.CONSTANT, COMPLEX)
    if not isinstance(value, int | float):
        return replace(TEXT if isinstance(value, str) else Facts(Kind.NUMBER), source=Source.CONSTANT)
    number = float(max(min(value, 1e308), -1e308)) if isinstance(value, int) else value
    dtype = INTEGER if isinstance(value, int) else FLOAT64
    return Facts(Kind.NUMBER, exactly(number), Source.CONSTANT, dtype, integral=number.is_integer())


def _complex_result(op: str, as_real: Range) -> Range:
    """A complex number's range says only whether it can be 0, and whether it can be anything else."""
    if as_real.point == 0:
        return ZERO
    never_zero = op == "exp" or (op not in ("add", "sub") and not as_real.zero)
    return stored(NON_ZERO if never_zero else FINITE, COMPLEX)


@lru_cache(maxsize=16384)
def _apply(spec: OpSpec, operands: tuple[Range, ...], settings: tuple[Setting, ...], dtype: Dtype) -> Range:
    transfer = partial(spec.transfer, **dict(zip(spec.settings, settings, strict=True)))
    if dtype is COMPLEX:
        return _complex_result(spec.name, transfer(*operands))
    if spec.role is not Role.ELEMENTWISE:
        if dtype is BOOL and spec.role is not Role.SELECTS and not transfer(*operands) <= BINARY:
            return BINARY
        if dtype.is_integer and spec.role is not Role.SELECTS:
            operands = tuple(map(transfers.truncated, operands))
        elif dtype.is_half and spec.role is not Role.CREATES:
            operands = tuple([values | rounded(values, dtype) for values in operands])
        return rounded(transfer(*operands), dtype, spec.ulps)
    if spec.name == "nan_to_num":
        return stored(rounded(transfer(*operands), dtype), dtype)
    if dtype.digits == 53:
        return rounded(transfer(*operands), dtype, spec.ulps)
    # A Python number is rounded before it is used: to float32 by some half-precision kernels.
    result = Range()
    for working in {dtype, FLOAT32}:
        result |= transfer(*(rounded(values, working) for values in operands))
    return rounded(result, dtype, spec.ulps)
