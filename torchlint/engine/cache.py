"""Results kept between runs, one small file for each checked file.

An entry starts with a digest of its own body and of everything that the result was computed from.
So an entry that is stale, corrupt or half written by another run is simply not found.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torchlint.engine.jobs import Job, Result, digest
from torchlint.model.findings import Confidence, Edit, Evidence, Finding, Fix, Position, Span

_OWN_CODE = {"torchlint": "**/*.py", "torchlint_rules": "**/*.py", "libcst": "_version.py"}
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


def load(folder: Path, job: Job, current_digest: Callable[[str], str | None]) -> Result | None:
    try:
        seal, _, body = _entry(folder, job).read_bytes().partition(b"\n")
    except OSError:
        return None
    if seal != _seal(job, body):
        return None
    findings, consulted = json.loads(body)
    if any(current_digest(path) != then for path, then in consulted.items()):
        return None
    return Result(tuple(map(_finding, findings)), consulted)


def store(folder: Path, job: Job, result: Result) -> None:
    body = json.dumps([result.findings, result.consulted], default=_plain).encode()
    entry = _entry(folder, job)
    with suppress(OSError):
        if not entry.parent.is_dir():
            # The markers go in a folder of our own, as `cache-dir` may name one that holds other things.
            entry.parent.mkdir(parents=True)
            for name, content in _MARKERS.items():
                (entry.parent / name).write_text(content)
        entry.write_bytes(_seal(job, body) + b"\n" + body)


def _entry(folder: Path, job: Job) -> Path:
    return folder.joinpath("results", str(digest(f"{job.path}\n{job.options}")))


def _seal(job: Job, body: bytes) -> bytes:
    inputs = f"{_own_code()}\n{job.path}\n{job.options}\n{digest(job.text)}\n"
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


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _span(saved: Any) -> Span:
    return Span(Position(*saved[0]), Position(*saved[1]))


def _finding(saved: dict[str, Any]) -> Finding:
    if fix := saved["fix"]:
        edits = tuple(Edit(edit["content"], _span(edit["span"])) for edit in fix["edits"])
        fix = Fix(**fix | {"edits": edits})
    typed = {
        "confidence": Confidence(saved["confidence"]),
        "path": Path(saved["path"]),
        "span": _span(saved["span"]),
        "evidence": tuple(
            Evidence(e["message"], Path(e["path"]), _span(e["span"])) for e in saved["evidence"]
        ),
        "fix": fix,
        "statement": saved["statement"] and _span(saved["statement"]),
        "formula": tuple(map(_span, saved["formula"])),
    }
    return Finding(**saved | typed)
