"""Which operations are checked again in half precision, and with which facts."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchlint.domains.dtypes import BFLOAT16, FLOAT16
from torchlint.engine.catalogue import all_rules
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.ir import terms as ir
from torchlint.ir.definitions import Definition
from torchlint.ir.terms import Body, Term
from torchlint.model.rules import Rule
from torchlint.ops import names_of
from torchlint.ops.autocast import Autocast
from torchlint.program.links import FunctionId
from torchlint.program.project import Project
from torchlint.solve import halves
from torchlint.solve.facts import settings
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.evaluation import Workspace
from torchlint.solve.graph.nodes import Node
from torchlint.solve.halves import Regime
from torchlint.solve.solver import Solver

_OPTIMIZERS = frozenset({"Adam", "AdamW"})
_ARITHMETIC = names_of(["sum", "matmul"]) | _OPTIMIZERS
_MADE_BY_THE_CODE = ("constant", "softmax", "sigmoid")
_SUPPORTED = Regime(FLOAT16, False, "the package supports float16")


class View(NamedTuple):
    """One way in which a function may run."""

    inference: Inference
    regime: Regime | None

    def noted(self, evidence: Evidence, node: Node) -> Evidence:
        if self.regime is None:
            return evidence
        origin = self.regime.origin
        with origin.graph.workspace.resumed() if origin else nullcontext():
            is_off = origin and settings.closing_test(origin, self.inference)
        is_constant = bool(evidence.steps) and evidence.steps[0].reason in _MADE_BY_THE_CODE
        return (
            evidence.then(origin.node("unknown") if origin else node, self.regime.reason)
            .noting(Sign.SWITCHED_OFF, is_off)
            .noting(Sign.HALF_SUPPORTED, self.regime is _SUPPORTED and is_constant)
            .noting(Sign.OTHER_PRECISION, self.regime is _SUPPORTED and not is_constant)
        )


def has_arithmetic(project: Project, path: Path) -> bool:
    """Whether a file has anything that only half precision could make a hazard."""
    outline = project.outline(FunctionId(path, 0, 0))
    return bool(outline.marks & {"large", "*", "@"} or outline.called & _ARITHMETIC)


def concerns(solver: Solver, function: FunctionId) -> bool:
    """By the outlines alone. Of a module's own code, whether anything in the file may."""
    project, options = solver.project, solver.options
    if options.precision != "float32" or halves.is_configured(solver.configuration):
        return True
    return project.supports_half(function.path) or project.may_run_in_half(function, or_inside=True)


@cache
def _scope() -> tuple[Mapping[str, list[Rule]], frozenset[str]]:
    """The rule by each operation that it looks at, and how those are spelt."""
    rule = next(rule for rule in all_rules() if rule.in_half)
    functions = names_of(operations := rule.on | rule.in_half)
    names = frozenset({*functions, *(f"{name}_" for name in functions), *rule.in_half, *_OPTIMIZERS})
    return {op: [rule] for op in operations}, names


class Halving:
    def __init__(self, workspace: Workspace, usual: Inference) -> None:
        self.rules, self._names = _scope()
        self._workspace = workspace
        self._usual = usual
        self._inferences: dict[tuple[object, ...], Inference] = {}

    def candidates(self, body: Body) -> Iterator[Term]:
        """Plain arithmetic counts only as a square, or beside a constant that float16 cannot hold."""
        numbers = (term.value for term in body.terms if isinstance(term, ir.Constant))
        has_large = any(isinstance(number, int | float) and number > FLOAT16.max for number in numbers)
        for term in body.terms:
            if isinstance(term, ir.Operator) and term.operation in ("add", "sub", "mul"):
                left, right = map(ir.path_of, term.inputs)
                yield from [term] * (has_large or (left is not None and left == right))
            elif isinstance(term, ir.Call | ir.Operator):
                name = term.callee.name if isinstance(term, ir.Call) else term.operation
                yield from [term] * (name in self._names)

    def views(self, definition: Definition | None) -> list[View]:
        """The first shows the function's own casts and autocasts."""
        solver, found = self._workspace.solver, list[Regime]()
        if definition and not definition.is_class:
            found += halves.regimes(solver, definition)
            found += [_SUPPORTED] * solver.project.supports_half(definition.module.path)
        return [View(self._usual, None), *(View(self._under(regime), regime) for regime in found)]

    @property
    def strictest(self) -> list[Inference]:
        """Where these find nothing for an unknown caller, no caller in view is worth asking."""
        return [self._under(Regime(dtype, False, "")) for dtype in (FLOAT16, BFLOAT16)]

    def _under(self, regime: Regime) -> Inference:
        if regime.kind not in self._inferences:
            options, configuration = self._usual.options, self._usual.configuration
            if not regime.is_autocast:
                options = replace(options, precision="float16" if regime.dtype is FLOAT16 else "bfloat16")
            self._inferences[regime.kind] = inference = Inference(options, configuration)
            inference.autocast = Autocast(regime.dtype, regime.on_cpu) if regime.is_autocast else None
        return self._inferences[regime.kind]
