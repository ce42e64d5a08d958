"""Following imports to the project's other files, without running any."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.solve.graph.nodes import Unknown

if TYPE_CHECKING:
    from torchlint.solve.graph.nodes import Node, Site

_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "scipy", "einops", "jax", "tensorflow"}


def resolve(site: Site, level: int, dotted: str) -> Node:
    parts = dotted.split(".") if dotted else []
    if level or parts[0] not in _LIBRARIES:
        project, here = site.graph.workspace.solver.project, site.unit.module.path
        owner = project.find_module(here, level, parts[:-1]) if parts and (level or len(parts) > 1) else None
        # A package that imports from itself names a submodule.
        if owner and owner != here and (found := member(site, owner, parts[-1])):
            return found
        if path := project.find_module(here, level, parts):
            return site.node("module", detail=path)
    return site.node("external", detail="." * level + dotted)


def member(site: Site, path: Path, name: str) -> Node | None:
    workspace = site.graph.workspace
    solver = workspace.solver
    module = solver.module(path)
    graph = workspace.graph(module) if module else None
    if graph and (found := graph.own(name)):
        return found
    if path.stem == "__init__" and (inner := solver.project.find_module(path, 1, [name])):
        return site.node("module", detail=inner)
    if module is None and solver.project.text(path) is not None:
        return site.node("unknown", detail=Unknown(f"{path.name} does not parse"))
    return graph.starred(name) if graph else None
