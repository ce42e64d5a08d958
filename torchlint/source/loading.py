"""From a file's bytes to a document, or to the reason why there is none."""

import json
from pathlib import Path

from torchlint.model.findings import Position, unreadable
from torchlint.source.documents import Document
from torchlint.source.reading import python_encoding
from torchlint.source.rows import Rows


class Unreadable(Document):
    """A file that gives no text."""

    def __init__(self, path: Path, message: str, position: Position | None = None) -> None:
        super().__init__(path, "")
        self.finding = unreadable(path, message, position)


def read_document(path: Path) -> Document:
    try:
        data = path.read_bytes()
    except OSError as error:
        return Unreadable(path, f"cannot be read: {error.strerror}")
    return load_document(path, data)


def load_document(path: Path, data: bytes) -> Document:
    try:
        if path.suffix.lower() == ".ipynb":
            return _load_notebook(path, data)
        encoding = python_encoding(data)
        return Document(path, data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, errors="replace")
        message = (
            f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}; save the file as UTF-8"
        )
        return Unreadable(path, message, Rows(before).end())
    except (SyntaxError, LookupError, UnicodeError) as error:
        return Unreadable(path, f"cannot be decoded: {error}; save the file as UTF-8")


def _load_notebook(path: Path, data: bytes) -> Document:
    from torchlint.source.notebooks import Notebook

    encoding = json.detect_encoding(data)
    saved = data.decode(encoding)
    try:
        return Notebook(path, saved, encoding)
    except json.JSONDecodeError as error:
        return Unreadable(
            path, f"not a notebook: invalid JSON: {error.msg}", Position(error.lineno, error.colno)
        )
    except (ValueError, RecursionError) as error:
        return Unreadable(path, f"not a notebook: {error}")
