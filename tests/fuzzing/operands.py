"""What a formula is applied to. Every variant keeps the sign of its source, and about its size."""

from fuzzing.draft import ATOM, BREAK, LOOSE, PRODUCT, SUM, Code

_PURE = (
    ("{} * 0.5", PRODUCT),
    ("{} / 2", PRODUCT),
    ("{0} - {0} / 4", SUM),
    ("{}.flip(0)", ATOM),
    ("{}[:, :, :]", ATOM),
    ("{}.transpose(1, 2)", ATOM),
    ("{}.tanh()", ATOM),
    ("{}.float()", ATOM),
    ("{}.permute(2, 0, 1)", ATOM),
    ("{0} if len(LOG) < 9 else {0} / 2", LOOSE),
)
_WITH_EFFECTS = (
    ("noted({0}, '{0}')", ATOM),
    ("drifting({})", ATOM),
    ("Holder({}).counted", ATOM),
    ("{0} * (1 - torch.rand_like({0}) / 4)", PRODUCT),
    ("{}.mul_(0.9)", ATOM),
)
_OTHER_DTYPES = (
    ("{} * (1 + 0.25j)", PRODUCT),
    ("{} * torch.ones(3, dtype=torch.cdouble)", PRODUCT),
    ("({} * 4).long()", ATOM),
    ("({} * 4).abs().to(torch.uint8)", ATOM),
)
_MASKED = (
    (f"{{}}{BREAK}.masked_fill(~KEEP, float('-inf'))", ATOM),
    ("torch.where(KEEP, {}, -torch.inf)", ATOM),
    ("{} + torch.zeros(3, 3).masked_fill(~KEEP, -math.inf)", SUM),
    ("{}.masked_fill(~KEEP, -1e9)", ATOM),
    ("hide({})", ATOM),
)
"""`KEEP` keeps nothing of its first row."""


def operand(draft, source="x", *, masked=0):
    """`masked` is the chance in percent that some logits, and a whole row of them, are hidden."""
    place = _stored(draft, source)
    draft.places.append(place)
    if draft.chance(masked):
        template, binding = draft.pick(*_MASKED)
    elif draft.chance(4):
        template, binding = draft.pick(*_OTHER_DTYPES)
    elif draft.chance(10):
        template, binding = draft.pick(*_WITH_EFFECTS)
    else:
        template, binding = draft.mostly(("{}", ATOM), *_PURE, percent=25)
    code = Code(template.format(place), binding)
    if code.text != place and draft.chance(30):
        draft.write(f"{source}_in = {code.text}")
        draft.places[-1] = f"{source}_in"
        return Code(f"{source}_in")
    return code


def again(draft, code):
    """The same operand, or one that only some callers make the same."""
    return Code("y") if code.text == "x" and draft.chance(12) else code


def _stored(draft, source):
    if source != "x" or not draft.chance(25):
        return source
    place, *statements = draft.pick(
        ("z", "z = x * 0.75"),
        ("z", "z = x * 0.75", "alias = z"),
        ("z", "alias = x * 0.75", "z = alias.view(3, 3, 3)"),
        ("holder.value", "holder = Holder(x)"),
        ("CURRENT", "global CURRENT", "CURRENT = x"),
        ("batch[0]", "batch = [x, y]"),
    )
    draft.write(*statements)
    return place
