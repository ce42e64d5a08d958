"""Each formula that has a fix, composed of random spellings and arguments."""

from collections.abc import Callable
from typing import NamedTuple

from fuzzing.arguments import dimension, epsilon, one, reduced, softmax_arguments
from fuzzing.draft import BREAK, Code, number
from fuzzing.operands import again, operand
from fuzzing.spellings import applied, binary, call, commuted, negated, root, step


class Formula(NamedTuple):
    write: Callable
    fix: str | None
    """What it gets at best: "safe", "unsafe" or none."""
    ordinary: tuple[str, ...]
    """The inputs that it is meant for."""
    edges: tuple[str, ...]
    """Inputs on which only a safe fix must keep the finite results."""


FORMULAS = {}
_LOGITS = ("masked", "filled")


def formula(fix, *ordinary, edges=()):
    def register(write):
        FORMULAS[write.__name__] = Formula(write, fix, ordinary, edges)
        return write

    return register


def _exp_twice(draft, masked=8):
    logits = operand(draft, masked=masked)
    first = step(draft, call(draft, "exp", logits), percent=45)
    if first.text.isidentifier() and not draft.chance(15):
        return first, first
    return first, applied(draft, "exp", again(draft, logits))


def _sum(draft, terms, keepdim=None):
    dim = dimension(draft) if keepdim or not draft.chance(15) else None
    return step(draft, reduced(draft, "sum", terms, dim=dim, keepdim=keepdim))


def _plus_epsilon(draft, code):
    return step(draft, commuted(draft, code, "+", epsilon(draft)), percent=15)


def _plus_one(draft, code):
    return step(draft, commuted(draft, code, "+", one(draft)), percent=15)


def _square(draft, code, other_power="2.0"):
    match draft.pick("power", "product", "square"):
        case "power":
            exponent = (
                draft.parameter("power", "2", other_power) if draft.chance(10) else draft.pick("2", "2.0")
            )
            return step(draft, binary(draft, code, "**", number(exponent)))
        case "product":
            return step(draft, binary(draft, code, "*", again(draft, code)))
    return applied(draft, "square", code)


def _layer(draft, layer, replacement, code):
    match draft.pick("inline", "attribute", "attribute", "local"):
        case "attribute":
            draft.layers["act"] = layer, replacement
            return step(draft, Code(f"self.act({code.text})"))
        case "local":
            draft.write(f"act = {layer}")
            if draft.chance(30):
                draft.write("act.register_forward_hook(lambda *_: LOG.append('hook'))")
            return step(draft, Code(f"act({code.text})"))
    return step(draft, Code(f"{layer}({code.text})"))


@formula("safe", "signed", edges=_LOGITS)
def softmax(draft):
    top, terms = _exp_twice(draft)
    return binary(draft, top, "/", _sum(draft, terms, keepdim=True))


@formula("safe", "signed", edges=_LOGITS)
def softmax_unsqueezed(draft):
    top, terms = _exp_twice(draft)
    dim = dimension(draft, several=False)
    total = step(draft, reduced(draft, "sum", terms, dim=dim, keepdim=False))
    restored = draft.mostly(None, "[:, None]", "[..., None]", ".unsqueeze(0)", ".view(3, 1, 3)", percent=25)
    total = Code(total.atom + restored) if restored else applied(draft, "unsqueeze", total, dim)
    return binary(draft, top, "/", total)


@formula("safe", "signed", edges=_LOGITS)
def softmax_of_all(draft):
    top, terms = _exp_twice(draft)
    return binary(draft, top, "/", step(draft, reduced(draft, "sum", terms, dim=None, keepdim=False)))


@formula("unsafe", "signed", edges=_LOGITS)
def softmax_with_epsilon(draft):
    top, terms = _exp_twice(draft, masked=35)
    return binary(draft, top, "/", _plus_epsilon(draft, _sum(draft, terms, keepdim=True)))


@formula("safe", "signed", edges=_LOGITS)
def softmax_of_two(draft):
    top, mine = _exp_twice(draft)
    other = applied(draft, "exp", operand(draft, "y", masked=8))
    total = step(draft, commuted(draft, mine, "+", other))
    return binary(draft, top, "/", _plus_epsilon(draft, total) if draft.chance(20) else total)


@formula(None, "signed", "spiked")
def softmax_with_mask(draft):
    """The spike is where the mask is 0: subtracting that maximum leaves only the epsilon."""
    raised = applied(draft, "exp", operand(draft))
    mask = draft.pick("(x < 5)", "KEEP", "KEEP.float()", "(y > 0).to(x.dtype)")
    terms = step(draft, commuted(draft, raised, "*", Code(mask)), percent=85)
    return binary(draft, terms, "/", _plus_epsilon(draft, _sum(draft, terms, keepdim=True)))


_SELECTIONS = (
    "[:, 0]",
    "[..., 1:]",
    "[torch.arange(3), torch.tensor([2, 0, 1])]",
    "[noted(1, 'index')]",
    "[halve(x)]",
    "[y > 0]",
    ".gather(1, (y > 0).long())",
    ".gather(dim=-1, index=torch.randint(3, (3, 3, 1)))",
    ".index_select(0, torch.tensor([2, 0]))",
    ".reshape(-1, 3)",
    ".view(3, -1)",
    ".flatten()",
    ".transpose(0, 1)",
    ".permute(*(2, 0, 1))",
    ".unsqueeze(1)",
    ".contiguous()",
    ".mean(0)",
    ".detach()",
    ".float()",
)


def _probabilities(draft):
    logits, arguments = operand(draft, masked=8), softmax_arguments(draft)
    if len(arguments) == 2 and "=" not in arguments[1]:
        # The third parameter of `F.softmax` is not the dtype.
        template = draft.pick("{}.softmax({}, {})", "torch.softmax({}, {}, {})")
        return step(draft, Code(template.format(logits.atom, *arguments)))
    return step(draft, call(draft, "softmax", logits, *arguments), percent=50)


@formula("safe", "signed", edges=_LOGITS)
def log_of_softmax(draft):
    probabilities = _probabilities(draft)
    if draft.chance(12):
        return binary(draft, probabilities, "*", call(draft, "log", _plus_epsilon(draft, probabilities)))
    return call(draft, "log", probabilities)


@formula("safe", "signed", edges=_LOGITS)
def log_of_selected_softmax(draft):
    picked = step(draft, Code(_probabilities(draft).atom + BREAK + draft.pick(*_SELECTIONS)))
    if draft.chance(25):
        picked = step(draft, Code(picked.atom + draft.pick(".squeeze()", "[0]", ".reshape(-1)")))
    return call(draft, "log", picked)


@formula("safe", "signed", edges=_LOGITS)
def log_of_layer(draft):
    layer = draft.pick(
        "nn.Softmax(dim=1)", "nn.Sigmoid()", "nn.Softmax(-1)", "nn.Sigmoid()", "nn.Softmax2d()"
    )
    replacement = draft.pick("nn.Softplus()", "nn.Softmax(dim=0)")
    return call(draft, "log", _layer(draft, layer, replacement, operand(draft)))


@formula("safe", "signed", edges=_LOGITS)
def logsumexp(draft):
    total = _sum(draft, applied(draft, "exp", operand(draft, masked=12)))
    return call(draft, "log", _plus_epsilon(draft, total) if draft.chance(20) else total)


@formula("unsafe", "signed", edges=_LOGITS)
def logaddexp(draft):
    first, second = (applied(draft, "exp", operand(draft, source, masked=8)) for source in "xy")
    second = draft.mostly(
        second, number("math.exp(0.5)"), Code("torch.exp(y[0, 0, 0])"), Code("y.float().exp()")
    )
    total = step(draft, commuted(draft, first, "+", second))
    return call(draft, "log", _plus_epsilon(draft, total) if draft.chance(15) else total)


@formula("safe", "signed", edges=(*_LOGITS, "zeros"))
def log_of_sigmoid(draft):
    gate = applied(draft, "sigmoid", operand(draft))
    return call(draft, "log", _plus_epsilon(draft, gate) if draft.chance(12) else gate)


@formula("safe", "signed", edges=(*_LOGITS, "zeros"))
def log_of_one_minus_sigmoid(draft):
    gate = applied(draft, "sigmoid", operand(draft))
    return call(draft, "log", step(draft, binary(draft, one(draft), "-", gate)))


@formula("safe", "signed", edges=(*_LOGITS, "zeros"))
def softplus(draft):
    logits = operand(draft)
    raised = applied(draft, "exp", negated(draft, logits) if draft.chance(30) else logits)
    return call(draft, "log1p", raised) if draft.chance(30) else call(draft, "log", _plus_one(draft, raised))


@formula("safe", "signed", edges=(*_LOGITS, "zeros"))
def sigmoid(draft):
    exponent = step(draft, negated(draft, operand(draft)), percent=10)
    if draft.chance(35):
        exponent = binary(draft, exponent, draft.pick("*", "/", "+", "-"), number(draft.pick("2", "-0.5")))
    total = _plus_one(draft, applied(draft, "exp", exponent))
    if draft.chance(8):
        return call(draft, "reciprocal", total)
    scales = (number("3"), number("-2.5"), number("noted(2, 'scale')"), Code("y"), Code("drifting(y)"))
    return binary(draft, draft.mostly(one(draft), *scales, Code("y.double()"), percent=40), "/", total)


@formula("safe", "signed", edges=(*_LOGITS, "zeros"))
def sigmoid_as_ratio(draft):
    top, term = _exp_twice(draft)
    return binary(draft, top, "/", _plus_one(draft, term))


@formula("safe", "matrices")
def logdet(draft):
    determinant = applied(draft, "det", operand(draft))
    return call(draft, "log", applied(draft, "abs", determinant) if draft.chance(15) else determinant)


@formula("safe", "positive")
def log1p_as_denominator(draft):
    return binary(draft, Code("y"), "/", applied(draft, "log", _plus_one(draft, operand(draft))))


@formula("safe", "positive")
def expm1_as_denominator(draft):
    raised = applied(draft, "exp", operand(draft))
    return binary(draft, Code("y"), "/", step(draft, binary(draft, raised, "-", one(draft))))


@formula("safe", "signed", edges=("zeros",))
def root_of_squares(draft):
    vectors = operand(draft)
    if draft.chance(25):
        vectors = step(draft, binary(draft, vectors, "-", Code("y")))
    return root(draft, _sum(draft, _square(draft, vectors, other_power="4")))


@formula("safe", "signed", edges=("zeros",))
def root_of_variance(draft):
    dim = None if draft.chance(20) else dimension(draft)
    return root(draft, step(draft, reduced(draft, "var", operand(draft), dim=dim, keepdim=None)))


@formula("unsafe", "positive")
def floor_of_log(draft):
    value = operand(draft)
    match draft.pick("plain", "offset", "offset", "complement", "log1p"):
        case "offset":
            similarity = Code(f"F.cosine_similarity({value.text}, y)")
            shifted = draft.pick(similarity, value, Code(f"{value.atom}.sin()"))
            offset = epsilon(draft) if draft.chance(50) else number(draft.pick("0.1", "0.01"))
            value = step(draft, commuted(draft, shifted, "+", offset), percent=15)
        case "complement":
            value = step(draft, binary(draft, draft.pick(number("1"), number("(1 + 1e-8)")), "-", value))
        case "log1p":
            return call(draft, "log1p", negated(draft, value))
    return call(draft, "log", value)


@formula("unsafe", "signed", "tiny")
def floor_of_root(draft):
    squares = _square(draft, operand(draft))
    if draft.chance(30):
        return root(draft, step(draft, binary(draft, squares, "+", _square(draft, operand(draft, "y")))))
    return root(draft, step(draft, reduced(draft, "mean", squares, dim=dimension(draft), keepdim=None)))


@formula("unsafe", "signed", "tiny")
def floor_of_divisor(draft):
    value = operand(draft)
    size = draft.pick(
        ".norm()", ".norm(dim=1, keepdim=True)", ".abs().sum()", ".std()", ".sum()", ".abs().max()"
    )
    return binary(draft, value, "/", step(draft, Code(value.atom + BREAK + size)))


@formula("unsafe", "signed")
def floor_of_count(draft):
    mask = Code(
        draft.pick("(y > 0)", "(y > 0).float()", "(y > 0).long()", "((y > 0) * 0.01)", "(y.abs() / 99)")
    )
    count = step(
        draft, Code(call(draft, "sum", mask).atom + draft.mostly("", ".item()", ".float()", percent=30))
    )
    return binary(draft, applied(draft, "sum", binary(draft, operand(draft), "*", mask)), "/", count)


@formula("unsafe", "positive")
def clamp_to_mend(draft):
    value, outer = operand(draft), draft.pick("sqrt", "log", "complement")
    if outer == "complement":
        clamped = applied(
            draft, "clamp", value, *draft.pick(["max=1 - 1e-8"], ["1e-8", "1 - 1e-8"], ["max=1"])
        )
        return call(draft, "log", binary(draft, number("1"), "-", clamped))
    bounds = draft.pick(["min=0"], ["0"], ["0.0", "0.7"], ["min=0.0", "max=0.7"], ["min=noted(0, 'bound')"])
    return call(draft, outer, applied(draft, "clamp", value, *bounds))


@formula("unsafe", "signed")
def epsilon_outside_root(draft):
    squares = _square(draft, operand(draft))
    mean = step(draft, reduced(draft, "mean", squares, dim=dimension(draft), keepdim=None))
    return commuted(draft, step(draft, root(draft, mean), percent=15), "+", epsilon(draft))


@formula("unsafe", "signed", "tiny")
def adam_update(draft):
    gradient = operand(draft)
    scale = step(draft, root(draft, _square(draft, gradient)), percent=15)
    return binary(draft, gradient, "/", _plus_epsilon(draft, scale))


@formula("unsafe", "positive")
def inverse_cosine(draft):
    value = operand(draft)
    if draft.chance(40):
        value = applied(draft, "clamp", value, *draft.pick(["-1", "1"], ["min=-1.0", "max=1.0"], ["0", "1"]))
    return call(draft, draft.pick("acos", "asin"), value)


@formula("unsafe", "signed", "tiny")
def phase(draft):
    real, imaginary = operand(draft), operand(draft, "y")
    if draft.chance(50):
        return call(draft, "atan2", imaginary, draft.mostly(real.text, f"other={real.text}", "x[0, 0]"))
    return call(draft, "angle", step(draft, Code(f"torch.complex({real.text}, {imaginary.text})")))


@formula("unsafe", "signed")
def mean_of_selection(draft):
    mask = draft.pick("y > 0", "noted(y > 0, 'mask')", "y[:, :, 0] > 0", "torch.rand(3, 3, 3) > 0.3")
    selected = step(draft, Code(f"{operand(draft).atom}[{mask}]"))
    return call(draft, "mean", selected, *draft.mostly([], ["0"], ["dim=0"], ["dtype=torch.float64"]))


@formula("unsafe", "signed")
def epsilon_in_half_precision(draft):
    value = step(draft, Code(f"{operand(draft).atom}.half()"))
    if draft.chance(30):
        return binary(
            draft, value, "/", _plus_epsilon(draft, Code(f"{value.atom}.norm(dim=1, keepdim=True)"))
        )
    rest = draft.pick("dim=0", "2, 1", "dim=-1, eps=1e-12", "2.0, 1, 1e-8", "dim=1,", "**{'dim': 2}", "p=2")
    return Code(f"F.normalize({BREAK}{value.text}, {BREAK}{rest}{BREAK})")


@formula(None, "positive")
def no_tensor(draft):
    """The same methods and formulas on NumPy arrays, numbers and a class of the program's own."""
    start, *steps = draft.pick(
        ("Table(x)", "{}.softmax(1)", "{}.log().cells"),
        ("Table(x)", "{}.sigmoid()", "{}.log().cells"),
        ("Table(x)", "{}.exp()", "{}.sum(1)", "{}.log().cells"),
        ("Table(x)", "{}.var(1)", "{}.sqrt().cells"),
        ("x.detach().numpy()", "{} ** 2", "{}.sum(1)", "{} ** 0.5"),
        ("x.detach().numpy()", "{}.var(axis=1)", "{} ** 0.5"),
        ("x.detach().numpy()", "np.exp({})", "{0} / {0}.sum(axis=1, keepdims=True)"),
        ("np.ones((3, 3))", "{0} / ({0} > 0).sum()"),
        ("x.sum().item()", "math.exp(-{})", "1 / (1 + {})"),
        ("x.flatten().tolist()", "sum(v ** 2 for v in {})", "{} ** 0.5"),
    )
    draft.places.append("x")
    code = Code(start)
    for template in steps:
        code = Code(f"({template.format(step(draft, code).atom)})")
    return Code(f"torch.as_tensor({code.text})")
