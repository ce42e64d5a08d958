"""From a name and arguments to an operation."""

import pytest

from torchlint.ops import bind, lookup
from torchlint.ops.signatures import parse

METHOD, FUNCTIONAL = "torch.Tensor", "torch.nn.functional"


def bound(namespace, name, *positional, **named):
    """Strings stand for what the code does not show."""
    call = bind(namespace, name, positional, named, lambda value: ... if isinstance(value, str) else value)
    return call and (call.spec.name, call.arguments)


@pytest.mark.parametrize(
    ("namespace", "name", "op"),
    [
        ("torch", "sqrt", "pow"),
        (METHOD, "clamp_", "maximum"),
        (METHOD, "unfold", "unfold"),
        (FUNCTIONAL, "unfold", "im2col"),
        (METHOD, "copy", "copy"),
        (METHOD, "copy_", "copy_into"),
        ("torch.nn", "LogSoftmax", "log_softmax"),
        ("property", "mT", "t"),
        ("property", "sum", None),
        ("builtins", "filter", None),
        ("logging", "log", None),
    ],
)
def test_lookup(namespace, name, op):
    assert getattr(lookup(namespace, name), "name", None) == op


def test_arguments_get_their_parameters_first_names():
    assert bound("torch", "sum", x="a", axis=1, keepdims=True) == (
        "sum",
        {"input": "a", "dim": 1, "keepdim": True},
    )
    assert bound(METHOD, "flip", "a", 0, 1) == ("flip", {"input": "a", "dim": 0, "dim.1": 1})
    assert bound("einops", "rearrange", "a", "p", x=2) == (
        "rearrange",
        {"input": "a", "pattern": "p", "axes.x": 2},
    )


def test_a_position_means_what_it_does_in_that_namespace():
    assert bound(METHOD, "softmax", "a", 1, "b")[1] == {"input": "a", "dim": 1, "dtype": "b"}
    assert bound(FUNCTIONAL, "softmax", "a", 1, "b")[1] == {"input": "a", "dim": 1, "_stacklevel": "b"}


def test_overloads_are_told_apart_by_count_type_and_value():
    assert bound("torch", "add", "a", 2, "b")[1] == {"input": "a", "alpha": 2, "other": "b"}
    assert bound(METHOD, "std", "a", True)[1] == {"input": "a", "unbiased": True}
    assert bound(METHOD, "std", "a", 1)[1] == {"input": "a", "dim": 1}
    assert [bound(METHOD, "max", "a", *rest)[0] for rest in ([], [1], ["b"])] == ["amax", "amax", "maximum"]
    puts = [bound(METHOD, "index_put", "a", "i", "b", flag) for flag in (False, True, "flag")]
    assert [put and put[0] for put in puts] == ["index_put", "scatter_add", None]


@pytest.mark.parametrize(
    ("positional", "named"),
    [
        (["a", 1, True, "b"], {}),
        (["a"], {"where": "b"}),
        (["a", 1], {"dim": 1}),
        (["a"], {"dim": 1, "axis": 1}),
        ([], {"dim": 1}),
    ],
    ids=["too many", "unknown keyword", "given twice", "given by two keywords", "no operand"],
)
def test_what_is_not_understood_binds_to_nothing(positional, named):
    assert bound("torch", "sum", *positional, **named) is None


def test_a_mistyped_signature_is_refused():
    with pytest.raises(ValueError, match="`dim~` in `input dim~` is not a parameter"):
        parse("input dim~")
