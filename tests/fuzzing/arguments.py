"""The arguments of a formula's calls: dimensions, dtypes and constants."""

from fuzzing import spellings
from fuzzing.draft import Code, number


def dimension(draft, *, several=True):
    usual = draft.pick("1", "-1", "0", "2")
    if not draft.chance(22):
        return usual
    wider = ("(1, 2)", "None", "()", "[1]", "[0, 2]", "(1,)") if several else ("0", "-2")
    match draft.pick("wider", "parameter", "wider", "parameter", "effect", "walrus", "local"):
        case "wider":
            return draft.pick(*wider)
        case "parameter":
            return draft.parameter("dim", draft.mostly(usual, *wider), "0", "2", *wider[:3])
        case "effect":
            return f"noted({usual}, 'dim')"
        case "walrus":
            draft.also_returned.append("along")
            return f"(along := {usual})"
    draft.write(f"axis = {usual}")
    return "axis"


def dtype(draft):
    return draft.pick("torch.float32", "torch.float64", "None")


def reduced(draft, name, operand, *, dim, keepdim):
    """`keepdim` is what the formula needs, or None if it needs neither. The call may pass something else."""
    keep = str(draft.pick(False, True) if keepdim is None else keepdim)
    if draft.chance(8):
        flipped = str(keep != "True")
        keep = draft.pick(flipped, "1 > 0", None, None) or draft.parameter("keepdim", keep, flipped)
    options = {"dim": dim} if dim else {}
    if dim and (keep != "False" or draft.chance(15)):
        options["keepdim"] = keep
    if name == "var" and draft.chance(40):
        options |= draft.pick({"unbiased": "False"}, {"correction": "0"}, {"correction": "0.5"})
    elif name != "var" and draft.chance(4):
        options["dtype"] = dtype(draft)
    if name == "sum" and draft.chance(3):
        return Code(f"sum({operand.text})", is_fresh=True)
    return spellings.call(draft, name, operand, *_passed(draft, options, 1 if name == "var" else 2))


def _passed(draft, options, most_positional):
    leading = [name for name in ("dim", "keepdim")[:most_positional] if name in options]
    positional = [options[name] for name in leading[: draft.pick(0, 1, 2)]]
    named = dict(list(options.items())[len(positional) :])
    if draft.chance(12):
        named = {{"dim": "axis", "keepdim": "keepdims"}.get(name, name): text for name, text in named.items()}
    keywords = [f"{name}={text}" for name, text in named.items()][:: draft.mostly(1, -1)]
    if positional and draft.chance(4):
        positional = [f"*{_maybe_named(draft, 'args', '[' + ', '.join(positional) + ']')}"]
    if keywords and draft.chance(4):
        keywords = [f"**{_maybe_named(draft, 'kwargs', 'dict(' + ', '.join(keywords) + ')')}"]
    return positional + keywords


def _maybe_named(draft, name, text):
    if draft.chance(50):
        return text
    draft.write(f"{name} = {text}")
    return name


def softmax_arguments(draft):
    dim = dimension(draft, several=False)
    if draft.chance(10):
        return [dim, f"dtype={dtype(draft)}"]
    if draft.chance(8):
        return [dim, dtype(draft)]
    return draft.mostly([draft.pick(f"dim={dim}", dim)], [f"*[{dim}]"], [f"**{{'dim': {dim}}}"], percent=5)


def one(draft):
    if draft.chance(10):
        return number(draft.pick("2", "1.5", None) or draft.parameter("one", "1", "2.5"))
    return number(draft.pick("1", "1.0", "1."))


def epsilon(draft):
    if draft.chance(25):
        unusual = draft.pick("0.1", "0.05", "EPS", None)
        return number(unusual or draft.parameter("eps", "1e-8", "1e-6", "0.1"))
    return number(draft.pick("1e-8", "1e-12", "1e-6", "1e-9"))
