"""The values that imports give. `program/` says where each leads."""

from __future__ import annotations

from pathlib import Path

from torchlint.solve.graph.graphs import graph_of
from torchlint.solve.graph.nodes import Node, Site, Unknown


def resolve(site: Site, level: int, dotted: str) -> Node:
    project, here = site.unit.project, site.unit.module.path
    package, _, name = dotted.rpartition(".")
    owner = project.find_module(here, level, package) if name and (level or package) else None
    # A package that imports from itself names a submodule.
    if owner and owner != here and (found := member(site, owner, name)):
        return found
    if path := project.find_module(here, level, dotted):
        return site.node("module", detail=path)
    return site.node("external", detail="." * level + dotted)


def member(site: Site, path: Path, name: str) -> Node | None:
    workspace = graph_of(site).workspace
    found = workspace.project.find_global(path, name)
    if found is None or isinstance(found, Path):
        return site.node("module", detail=found) if found else None
    if module := workspace.module(found.path):
        return workspace.graph(module).own(found.name) or workspace.graph(module).starred(found.name)
    return site.node("unknown", detail=Unknown(f"{found.path.name} does not parse"))
