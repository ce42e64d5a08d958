"""The statements and expressions around a formula, and between its halves."""

from fuzzing.definitions import mentions
from fuzzing.draft import BREAK, POWER, PRODUCT, SUM, UNARY, indented

_CHANGES = (
    "{0}.mul_(0.5)",
    "{0} *= 0.5",
    "{0} = {0} * 0.5",
    "{0}[1] = {0}[2] * 0.5",
    "{0}[1].mul_(0.5)",
    "{0}.data.mul_(0.5)",
    "view = {0}.transpose(0, 1)\nview *= 0.5",
    "same = {0}\nsame.mul_(0.5)",
    "halve({0})",
    "count = halve({0})",
    "features = nn.SiLU(inplace=True)({0})",
    "features = F.leaky_relu({0}, 0.5, True)",
    "with torch.no_grad():\n\t{0}.mul_(0.5)",
    "for piece in [{0}]:\n\tpiece.mul_(0.5)",
    "if len(LOG) < 9:\n\t{0} = {0} * 0.5",
)
_CHANGES_BY_NAME = {
    "alias": "alias.mul_(0.5)",
    "holder": "count = holder.shrink()",
    "CURRENT": "count = advance()",
    "batch": "batch.reverse()",
    "axis": "axis = 0",
}
_BYSTANDERS = ("other = y * 2", "size = x.shape[0]", "noted(0, 'between')", "noise = torch.rand(2)", "pass")
# The steps are small, so that an input between 0 and 1 stays there and is still an ordinary one.
_WRITES = (
    "{0} += 0.0625",
    "{0} *= 0.5",
    "{0}.add_(0.0625)",
    "{0}[...] = {0} * 0.5",
    "{0}[None].mul_(0.5)",
    "part = {0}.unsqueeze(0)\npart[0] += 0.0625",
    "kept = {0}\nkept -= 0.0625",
    "bump({0})",
    "count = halve({0})",
    "nn.ReLU(inplace=True)({0})",
    "for piece in [{0}]:\n\tpiece.add_(0.0625)",
    "{0}.data.mul_(0.5)",
    "terms = dict(first={0})\nfor key, piece in terms.items():\n\tpiece *= 0.5",
    "terms = {{}}\nterms['first'] = {0}\nterms['first'] *= 0.5",
    "pieces = []\nsame_pieces = pieces\npieces.append({0})\nsame_pieces[0].mul_(0.5)",
    "for piece in each({0}):\n\tpiece *= 0.5",
    "Holder({0}).value.mul_(0.5)",
    "nn.Sequential(nn.Identity(), nn.LeakyReLU(0.5, inplace=True))({0})",
)
_STRIDES = (
    "{0}.view(-1)",
    "{0}.transpose(1, 2).view(-1)",
    "({0} * 2).permute(1, 2, 0).view(3, -1)",
    "{0}.mT.contiguous().view(-1)",
    "flattened({0})",
    "flattened({0}.mT)",
    "{0}.reshape(-1)",
)
_TESTS = (
    "{0}[{0}.isfinite()]",
    "{0}.masked_fill(torch.isnan({0}), 0.0)",
    "torch.nan_to_num({0} * 2, neginf=0.0)",
    "torch.where({0} > -1e30, {0}, 0.0)",
    "torch.where({0} == {0}, {0}, 0.0)",
    "{0}.nansum(0)",
    "{0} if math.isfinite({0}.mean().item()) else y",
    "cleaned({0})",
)
"""Ways to look for a NaN or an infinity."""
_CONTEXTS = (
    ("-{}", UNARY),
    ("2-{}", PRODUCT),
    ("3*{}", UNARY),
    ("y/{}", UNARY),
    ("{}**2", POWER - 1),
    ("{}*y", PRODUCT),
    ("{}.sum()", POWER - 1),
    ("{}[None]", POWER - 1),
    ("[{}][0]", SUM),
    ("{{'loss': {}}}['loss']", SUM),
    ("torch.stack([*{}[None]])", POWER - 1),
    ("torch.add(*[{}, 1])", SUM),
    ("torch.mul(other=2, input={})", SUM),
    ("{} if len(LOG) < 9 else y", SUM),
    ("y if len(LOG) > 9 else {}", SUM),
    ("[y]if len(LOG) > 9 else({})", SUM),
    ("noted(2, 'left') * {} * noted(2, 'right')", UNARY),
    ("torch.rand(()) + {}", PRODUCT),
    ("halve(x) * {}", UNARY),
    ("{} * halve(x)", PRODUCT),
    ("(outcome := {})", SUM),
)
_SCOPES = (
    "(lambda: {})()",
    "(lambda x: {})(y)",
    f"torch.stack([{{}} {BREAK}for _ in range(2)])",
    f"torch.stack([{{}} {BREAK}for x in (y, y * 0.5)])",
    "sum({} for _ in range(2))",
)


def bind(draft, code):
    """Name the value, and perhaps go on with statements that disturb it or its operand."""
    if draft.chance(4):
        name = draft.pick(*draft.temporaries, *draft.places, "x")
        draft.write(f"{name} = {code.text}")
        return name
    name = draft.temporary()
    statement = draft.mostly(
        "{0} = {1}",
        "{0}: torch.Tensor = {1}",
        "{0} = twin = {1}",
        "{0}, spare = {1}, noted(0, 'spare')",
        "with torch.no_grad():\n\t{0} = {1}",
        "if len(LOG) < 9:\n\t{0} = {1}\nelse:\n\t{0} = y",
        "for _ in range(2):\n\t{0} = {1}",
        "{0} = {1}\n{0}.register_hook(LOG.append)",
        "{0} = {1}\n{0}.retain_grad()\nLOG.append({0})",
        percent=12,
    )
    _write(draft, statement.format(name, code.text))
    if draft.chance(15):
        _write(draft, draft.pick(*_BYSTANDERS))
    if draft.chance(18):
        _write(draft, _change(draft, draft.pick(*draft.places, *draft.places, name)))
    return name


def _write(draft, statements):
    draft.write(*statements.split("\n"))


def _change(draft, place):
    indirect = [change for name, change in _CHANGES_BY_NAME.items() if mentions(draft.lines, name)]
    return draft.pick(*indirect) if indirect and draft.chance(60) else draft.pick(*_CHANGES).format(place)


def finish(draft, code):
    """Use the formula's value and return."""
    text = _in_context(draft, code)
    if draft.chance(55):
        _keep(draft, text)
        text = "result"
    if draft.temporaries and draft.chance(25):
        _read_again(draft, draft.pick(*draft.temporaries), text == "result")
    draft.write(f"return {', '.join([text, *draft.also_returned])}")
    if draft.temporaries and draft.chance(8):
        _handle(draft)


def _in_context(draft, code):
    if draft.chance(30):
        template, binding = draft.pick(*_CONTEXTS)
        return template.format(code.within(binding))
    if ":=" in code.text:
        return code.text
    if draft.chance(8):
        return draft.pick(*_SCOPES).format(code.text)
    if draft.chance(3):
        shown = code.atom.replace(BREAK, "")
        # `{value=}` prints its own source text, which a fix would change.
        echo = f'f"{{{shown}.shape=}}"'
        draft.write(f"""LOG.append({draft.mostly(f'f"{{{shown}.shape}} {{{shown}.dtype!s:>15}}"', echo)})""")
    return code.text


def _keep(draft, text):
    statement = f"result = {text}"
    if draft.chance(20):
        change = _change(draft, draft.pick(*draft.places)).split("\n")
        draft.write(
            *draft.pick(
                ["with torch.no_grad():", f"\t{statement}"],
                ["result = y", "if len(LOG) < 9:", f"\t{statement}"],
                [
                    "result = y",
                    "if len(LOG) > 9:",
                    "\tpass",
                    f"elif torch.is_tensor(result := {text}):",
                    "\tpass",
                ],
                ["result = 0", "for _ in range(2):", f"\tresult += {text}"],
                ["for _ in range(2):", f"\t{statement}", *indented(change)],
                [
                    "turn = 0",
                    f"while (result := {text}) is not None and turn < 1:",
                    "\tturn += 1",
                    *indented(change),
                ],
                ["def later():", f"\treturn {text}", *change, "result = later()"],
            )
        )
    else:
        draft.write(statement)
    if draft.chance(30):
        _write(draft, draft.pick(*_WRITES).format(draft.pick("result", "result", *draft.places)))
    if draft.chance(30):
        draft.write(f"result = {use(draft, 'result')}")


def use(draft, name):
    """An expression that may depend on a value's strides, or on where it is not finite."""
    return draft.pick(*draft.pick(_STRIDES, _TESTS)).format(name)


def _read_again(draft, name, has_result):
    read = draft.pick(name, "closure", "del", "rebound", "grad", "grad", "inner", f"locals()['{name}']")
    match read:
        case "closure":
            draft.lines.insert(0, f"peek = lambda: {name}")
            draft.also_returned.append("peek()")
        case "inner":
            draft.write("def peek():", f"\treturn {name} * 2")
            draft.also_returned.append("peek()")
        case "del" if has_result:
            draft.write(f"del {name}")
        case "rebound" if has_result:
            draft.write(f"{name} = {name} * 2")
            draft.also_returned.append(name)
        case "grad" if has_result:
            draft.also_returned.append(f"torch.autograd.grad(result.sum(), {name}, retain_graph=True)")
        case _:
            draft.also_returned.append(read if name in read else name)


def _handle(draft):
    name, body = draft.pick(*draft.temporaries), draft.lines
    if draft.chance(50):
        draft.lines = ["try:", *indented(body), "finally:", f"\tLOG.append({name})"]
    else:
        failing = [*body[:-1], "LOG.append([][0])", body[-1]]
        draft.lines = [f"{name} = None", "try:", *indented(failing), "except IndexError:", f"\treturn {name}"]
