"""A function's IR stands apart from its file, and says what the analysis needs of its syntax."""

import textwrap
from pathlib import Path

import pytest
from linting import fixed, function, verdicts

from torchlint.ir import terms as ir
from torchlint.ir.modules import Module

LOSS = '''\
@torch.no_grad()
def loss(x: torch.Tensor, eps=-1e-8, *rest, scale=SCALE, **options) -> float:
    """A docstring."""
    global calls
    calls += 1  # a remark
    for row in x[1:]:
        if (p := row.softmax(0)).any():
            x[0] = p.clamp_(min=eps)
    class Point:
        width: int = 3
    def inner(y=x, z=2):
        return {"y": y}
    return lambda: inner([x, *rest])
'''
ELSEWHERE = f"import torch\nSCALE = 2\ndef other():\n    pass\n\n# é\n{LOSS}\n    # after\nloss(1)\n"


def module(text, **options):
    return Module(Path("/a.py"), text, **options)


def last(text, **options):
    return module(text, **options).body.children[-1]


def terms(body, kind):
    return [term for term in last(function(f"{body}\nreturn x")).body.terms if isinstance(term, kind)]


def spelled(definition):
    body, text = definition.body, definition.module.source.text
    return [(type(term), text[slice(*body.extent(term) or (0, 0))]) for term in body.terms]


def test_equal_text_gives_equal_terms_wherever_it_stands():
    assert spelled(last(LOSS)) == spelled(last(ELSEWHERE)) == spelled(last(ELSEWHERE, whole=True))


def test_it_holds_the_signature_and_each_terms_users():
    lowered = last(ELSEWHERE).body.ir
    assert all(term in operand.users for term in lowered.terms for operand in term.operands)
    assert [(one.name, one.has_default, one.literal) for one in lowered.parameters[:4]] == [
        ("x", False, ...),
        ("eps", True, -1e-8),
        ("rest", False, ...),
        ("scale", True, ...),
    ]
    assert lowered.shared == ("calls",)


def test_a_term_knows_its_place_and_its_syntax():
    definition = last(ELSEWHERE)
    body = definition.body
    assert body.ir.parameters[3].default in definition.enclosing.terms
    call = next(term for term in body.terms if isinstance(term, ir.Call))
    assert ELSEWHERE[slice(*body.extent(call))] == "row.softmax(0)"
    table = definition.module.syntax(body)
    assert table.extent(table.node(call)) == body.extent(call)
    assert table.extent(table.statement(call).node) == body.extent(call.statement)
    assert body.children[1].parameters[0].default in body.terms


def test_a_definition_is_found_by_its_place():
    found = module(ELSEWHERE)
    places = {(8, 0): "loss", (15, 0): "Point", (17, 0): "inner", (19, 12): "<lambda>"}
    assert {place: found.definition_at(*place).name for place in places} == places
    assert "body" not in vars(found.body.children[0])
    assert found.definition_at(7, 0) is None
    assert module("f = (lambda:\n  lambda: 1)\n").definition_at(2, 3).parent.place == (1, 6)


def test_it_says_how_a_name_was_bound():
    body = "x += 1\nx.relu_()\ny = (z := x + 1)"
    assert [term.is_augmented for term in terms(body, ir.Operator)] == [True, False]
    assert [term.path for term in terms(body, ir.Read) if term.is_walrus] == ["z"]


@pytest.mark.parametrize(
    ("manager", "mode"),
    [
        ("torch.no_grad()", ir.Mode(True, None)),
        ("torch.inference_mode(False)", ir.Mode(enables_grad=True)),
        ("torch.autocast('cuda')", ir.Mode(False, True, "float16")),
        ("torch.autocast('cpu')", ir.Mode(False, True, "bfloat16", on_cpu=True)),
        ("torch.autocast('cuda', dtype=dtype)", ir.Mode(False, True)),
        ("torch.autocast('cuda', enabled=amp)", ir.Mode(False, True, "float16")),
        ("torch.autocast('cuda', enabled=False)", ir.Mode(False, False, "float16")),
        ("autocast(False)", ir.Mode(False, False, "float16")),
    ],
)
def test_a_context_or_a_decorator_sets_the_mode(manager, mode):
    assert [term.mode for term in terms(f"with {manager}:\n    x + 1\nx + 2", ir.Operator)] == [
        mode,
        ir.Mode(),
    ]
    assert last(f"@{manager}\ndef f(x):\n    return x\n").body.returns[0].mode == mode


@pytest.mark.parametrize("block", ["except ValueError", "finally"])
def test_a_handler_sees_what_the_body_bound(block):
    body = f"try:\n    p = x.softmax(1)\n    return check(p)\n{block}:\n    return p.log()"
    assert verdicts(function(body)) == ["log-of-softmax high"]


def test_a_handler_does_not_see_what_the_last_statement_binds():
    body = "p = 1\ntry:\n    p = x.softmax(1)\nexcept ValueError:\n    return torch.log(p)"
    assert verdicts(function(body)) == []


def test_a_name_first_bound_in_a_loop_reaches_the_next_turn():
    body = "for row in x:\n    if row.any():\n        show(p)\n    p = row.softmax(0)"
    [read] = [term for term in terms(body, ir.Read) if term.path == "p"]
    assert isinstance(read.binding.entry, ir.Unbound)
    assert read.binding.carried.value.callee.name == "softmax"


@pytest.mark.parametrize(
    "body", ["p = await x.softmax(1)\nreturn p.log()", "return (await x.softmax(1)).log()"]
)
def test_an_edit_keeps_an_await(body):
    source = "import torch\nasync def f(x):\n" + textwrap.indent(body, "    ") + "\n"
    assert verdicts(source) == ["log-of-softmax high"]
    assert "await x.softmax(1)" in fixed(source)


@pytest.mark.parametrize("tail", ["", "def newer[T](x: T): return t'{x}'\n"])
def test_what_a_file_declares_comes_from_its_code_and_not_its_prose(tail):
    found = module(
        '"""import torch; global a"""\nimport os, numpy\ndef f():\n    if b:\n        global b, \\\n c\n'
        + tail
    )
    assert [found.declares_shared(name) for name in "abc"] == [False, True, True]
    assert found.is_foreign and not found.uses_torch
    assert module("import numpy\ndef f():\n    from x import (\n torch)\n" + tail).uses_torch


def test_a_keyword_may_touch_a_fraction():
    source = function("y = x or.5\nreturn x.softmax(1).log() if y else 1234567890")
    assert "y = x or.5\n    return x.log_softmax(dim=1) if y" in fixed(source)


def test_after_an_edit_only_the_changed_function_is_lowered_again():
    def version(head, scale):
        functions = (("kept", 2), ("edited", scale))
        text = "".join(
            f"def {name}(x):\n    return x.softmax(0).log().clamp_min(-100) * {n} + x.sum()\n"
            for name, n in functions
        )
        return head + text

    first = Module(Path("a.py"), version("", 2))
    kept, edited = (child.body.ir for child in first.body.children)
    second = Module(Path("a.py"), version("# moved\n", 3), earlier=first)
    assert [
        child.body.ir is old for child, old in zip(second.body.children, (kept, edited), strict=True)
    ] == [True, False]
    fresh = Module(Path("a.py"), second.source.text)
    assert list(map(spelled, second.body.children)) == list(map(spelled, fresh.body.children))
