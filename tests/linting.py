"""From source text to findings, to fixed text, and to what torch makes of it."""

import math
import re
import sys
import textwrap
import types
from pathlib import Path

from torchlint.engine.analysis import analyse
from torchlint.fixes.verifying import fault
from torchlint.model.findings import Confidence
from torchlint.model.options import Options
from torchlint.program.project import Project
from torchlint.program.view import ProjectView
from torchlint.solve.solver import Solver
from torchlint.source.documents import Document

ROOT = Path("/project").absolute()
IMPORTS = "import math\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
CASES = Path(__file__).parent / "cases"
PROOF_LINE = "# ---- proof ----"
MARK = re.compile(r"  # hazard: ([\w-]+).*")


def lint(source, *, files=None, path="main.py", low=False, shortcuts=True, **options):
    project = Project({ROOT / name: textwrap.dedent(text) for name, text in (files or {}).items()})
    options = Options(Confidence.LOW if low else Confidence.MEDIUM, **options)
    return analyse(source, ROOT / path, project, options, shortcuts=shortcuts).findings


def graph_of(source):
    """Of the first function, for an unknown caller."""
    solver = Solver(ProjectView(Project({ROOT / "main.py": source}), ROOT / "main.py"), Options())
    return solver.alone(solver.module(ROOT / "main.py").body.children[0])


def module(source):
    return IMPORTS + textwrap.dedent(source)


def function(body, parameters="x"):
    """`body` is a function's statements, or its one expression."""
    body = textwrap.dedent(body).strip("\n")
    body = body if "return " in body else f"return {body}"
    return f"{IMPORTS}def f({parameters}):\n{textwrap.indent(body, '    ')}\n"


def verdicts(source, **options):
    return [f"{finding.name} {finding.confidence}" for finding in lint(source, **options)]


def spanned(source, span):
    rows = source.splitlines(keepends=True)
    start, end = (sum(map(len, rows[: row - 1])) + column - 1 for row, column in span)
    return source[start:end]


def fixed(source, *, unsafe=True, **options):
    """Apply fixes one at a time, safe ones first, until none is left."""
    for _ in range(60):
        everything = lint(source, **options)
        findings = [finding for finding in everything if finding.fix]
        findings = [finding for finding in findings if unsafe or finding.fix.applicability == "safe"]
        if not findings:
            assert "TL001" not in [finding.code for finding in everything], source
            return source
        first = min(findings, key=lambda finding: (finding.fix.applicability != "safe", finding.span.end))
        document = Document(ROOT / "main.py", source)
        source = document.edited(first.fix.edits).text
        assert not (found := fault(document, first.fix.edits)), f"{found}:\n{document.text}\n{source}"
    raise AssertionError(f"the fixes do not settle:\n{source}")


def load(source):
    loaded = sys.modules["loaded"] = types.ModuleType("loaded")
    exec(compile(source, "loaded.py", "exec"), loaded.__dict__)
    return loaded


def observe(call, *arguments):
    """The results of one forward pass, then the gradients of one backward pass with uneven weights."""
    import torch

    def tensors(value):
        if isinstance(value, dict | list | tuple):
            return [
                t for item in (value.values() if isinstance(value, dict) else value) for t in tensors(item)
            ]
        return [value] if isinstance(value, torch.Tensor) else []

    results = [t for t in tensors(call(*arguments)) if t.is_floating_point() or t.is_complex()]
    roots = [torch.view_as_real(t) if t.is_complex() else t for t in results if t.requires_grad]
    weights = torch.Generator().manual_seed(1)
    if roots:
        torch.autograd.backward(
            roots, [(torch.rand(t.shape, generator=weights) + 0.5).to(t.dtype) for t in roots]
        )
    owner = getattr(call, "__self__", call)
    leaves = [t for t in tensors(arguments) if t.is_leaf]
    for holder in (owner, *arguments, *getattr(owner, "__dict__", {}).values()):
        leaves += holder.parameters() if isinstance(holder, torch.nn.Module) else ()
    gradients = [torch.zeros_like(t) if t.grad is None else t.grad for t in leaves if t.requires_grad]
    return [t.detach() for t in results] + gradients


def trainable(*tensors):
    return [
        t.detach().clone().requires_grad_() if getattr(t, "is_floating_point", bool)() else t for t in tensors
    ]


def is_finite(tensors):
    return all(math.isfinite(t.abs().double().sum()) for t in tensors)
