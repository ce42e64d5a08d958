"""Results kept between runs, in one small file each.

An entry starts with a digest of its own body and of everything that the result was computed from.
So an entry that is stale, corrupt or half written by another run is simply not found.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from torchlint.engine.encoding import decoded, encoded
from torchlint.engine.jobs import Job, Result
from torchlint.program.snapshots import digest

_OWN_CODE = {"torchlint": "**/*.py", "torchlint_rules": "**/*.py", "libcst": "_version.py"}
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}
_RETIRED = ("indexes", "graphs")
"""An earlier release kept the values of YAML files and shell scripts there, secrets among them."""


class Kept(NamedTuple):
    text: str
    """The digest of the text that was checked."""
    result: Result


def load(folder: Path, job: Job) -> Kept | None:
    """Of any text that the file has had."""
    if not (body := _read(folder / "results", f"{job.path}\n{job.options}", "")):
        return None
    head, *lists = body.split(b"\n")
    text, consulted = json.loads(head)
    findings, less_sure, silenced = map(decoded, lists)
    return Kept(text, Result(findings, consulted, less_sure=less_sure, silenced=silenced))


def store(folder: Path, job: Job, kept: Kept) -> None:
    lists = kept.result.findings, kept.result.less_sure, kept.result.silenced
    lines = "\n".join([json.dumps([kept.text, kept.result.consulted]), *map(encoded, lists)])
    _write(folder / "results", f"{job.path}\n{job.options}", "", lines.encode())


def load_digests(folder: Path, root: Path, whole: str) -> dict[str, str | None]:
    """`whole` is the digest of all the project's text."""
    digests: dict[str, str | None] = json.loads(_read(folder / "digests", str(root), whole) or b"{}")
    return digests


def store_digests(folder: Path, root: Path, whole: str, digests: dict[str, str | None]) -> None:
    _write(folder / "digests", str(root), whole, json.dumps(digests).encode())
    for name in _RETIRED:
        # `cache-dir` may name a folder that holds other things, and only ours have the tag.
        if (folder / name / "CACHEDIR.TAG").exists():
            shutil.rmtree(folder / name, ignore_errors=True)


def _read(folder: Path, name: str, text: str) -> bytes | None:
    try:
        seal, _, body = (folder / digest(name)).read_bytes().partition(b"\n")
    except OSError:
        return None
    return body if seal == _seal(name, text, body) else None


def _write(folder: Path, name: str, text: str, body: bytes) -> None:
    entry = folder / digest(name)
    with suppress(OSError):
        if not entry.parent.is_dir():
            # The markers go in a folder of our own, as `cache-dir` may name one that holds other things.
            entry.parent.mkdir(parents=True)
            for marker, content in _MARKERS.items():
                (entry.parent / marker).write_text(content)
        entry.write_bytes(_seal(name, text, body) + b"\n" + body)


def _seal(name: str, text: str, body: bytes) -> bytes:
    inputs = f"{_own_code()}\n{name}\n{digest(text)}\n"
    return sha256(inputs.encode(errors="surrogatepass") + body).hexdigest().encode()


@cache
def _own_code() -> str:
    """A digest of torchlint's source and of the two parsers' versions, made without importing any."""
    hashed = sha256(sys.version.encode())
    for package, pattern in _OWN_CODE.items():
        spec = find_spec(package)
        for file in sorted(Path(spec.origin).parent.glob(pattern)) if spec and spec.origin else ():
            hashed.update(os.fsencode(file.name) + file.read_bytes())
    return hashed.hexdigest()
