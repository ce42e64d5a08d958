"""Edits to one function of a file, each of which gives a text that has not been seen before."""

import ast


def functions(text: str) -> list[ast.FunctionDef]:
    """Those that take an argument and have several lines, the shortest first."""
    found = [
        node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef) and node.args.args and node.body[-1].lineno > node.body[0].lineno
    ]
    return sorted(found, key=lambda node: (node.end_lineno or 0) - node.lineno)


def edited(text: str, number: int) -> str:
    """With one more call in the function of median length, so that all below it moves."""
    function = (found := functions(text))[len(found) // 2]
    last, lines = function.body[-1], text.splitlines(keepends=True)
    statement = f"{function.args.args[-1].arg}.checked_{number}()"
    lines.insert(last.lineno - 1, f"{' ' * last.col_offset}{statement}\n")
    return "".join(lines)
