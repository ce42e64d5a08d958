"""One file of a project, whose index is decoded only as far as it is needed."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from torchlint.model.findings import Position
from torchlint.program.index import Flows, Head, Index, Names, Outline, decoded, decoded_head, names_in
from torchlint.program.indexing import build_index, unparsed
from torchlint.program.links import CallSite, FunctionId
from torchlint.program.snapshots import digest, is_code, is_configuration


class Indexed:
    """One text of one file."""

    def __init__(self, path: Path, text: str, encoded: bytes | None) -> None:
        self.path = path
        self.name = str(path)
        self.text = text
        self.is_code = is_code(path)
        self.is_indexed = self.is_code or is_configuration(path)
        self._encoded = encoded
        self._outlines: dict[int, Outline] = {}

    @cached_property
    def digest(self) -> str:
        return digest(self.text)

    @cached_property
    def head(self) -> Head:
        return decoded_head(self._encoded) if self._encoded else self.index.head

    @cached_property
    def index(self) -> Index:
        if self._encoded is None:
            return build_index(self.path, self.text)
        return decoded(self._encoded) if self._encoded else unparsed(self.text)

    @cached_property
    def names(self) -> Names:
        return names_in(self.index.flows)

    @cached_property
    def scopes(self) -> dict[tuple[int, int], int]:
        return {place: number for number, place in enumerate(self.index.places)}

    @cached_property
    def sites(self) -> dict[tuple[int, int], str]:
        """Each call's name, by where it ends."""
        return {site[1:]: name for site, name in zip(self.index.sites, self.names.sites, strict=True)}

    @cached_property
    def functions(self) -> dict[str, FunctionId]:
        places = zip(self.names.scopes, self.index.places, strict=True)
        return {name: FunctionId(self.path, *place) for name, place in places}

    @cached_property
    def calls(self) -> dict[str, CallSite]:
        callers = list(self.functions.values())
        sites = zip(self.names.sites, self.index.sites, strict=True)
        return {name: CallSite(callers[scope], Position(row, column)) for name, (scope, row, column) in sites}

    @cached_property
    def members(self) -> dict[str, Names]:
        """The scopes and the calls of each part."""
        parts = self.index.parts.names
        members = {part: Names([], []) for part in parts}
        for name, part in zip(self.names.scopes, parts, strict=True):
            members[part].scopes.append(name)
        for name, (scope, _, _) in zip(self.names.sites, self.index.sites, strict=True):
            members[parts[scope]].sites.append(name)
        return members

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for number, scope in enumerate(self.index.flows.scopes[1:], 1):
            children.setdefault(scope.parent, []).append(number)
        return children

    def scopes_within(self, number: int) -> list[int]:
        numbers = [number]
        for one in numbers:
            numbers += self._children.get(one, ())
        return numbers

    def outline(self, number: int) -> Outline:
        if number not in self._outlines:
            inner = map(self.outline, self._children.get(number, ()))
            fields = zip(self.index.mentions[number], *inner, strict=True)
            self._outlines[number] = Outline(*(frozenset().union(*field) for field in fields))
        return self._outlines[number]


class AllFlows(Mapping[Path, Flows]):
    def __init__(self, files: Mapping[Path, Indexed]) -> None:
        self._files = files

    def __getitem__(self, path: Path) -> Flows:
        return self._files[path].index.flows

    def __contains__(self, path: object) -> bool:
        return path in self._files

    def __iter__(self) -> Iterator[Path]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)
