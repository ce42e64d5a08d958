"""Check that no shortcut changes a finding: analyse each file of some projects with them, and without."""

import argparse
import gc
import sys
from pathlib import Path

from timing import heading, row

from torchlint.app.checking.discovery import project_files
from torchlint.app.checking.projects import Disk
from torchlint.app.settings.resolving import Resolver
from torchlint.engine.analysis import analyse
from torchlint.model.options import Options
from torchlint.program.project import Project
from torchlint.program.snapshots import is_code

_USUAL = Options()


def _compare(root: Path) -> tuple[int, int, list[Path]]:
    """The plain side takes the files in the opposite order."""
    disk = Disk()
    paths = sorted(project_files(root, Resolver(root, only=()), only_packages=False))
    texts = {path: disk.text(path) for path in paths}
    quick, plain = Project(texts, root), Project(texts, root)
    code = {path: text for path, text in texts.items() if is_code(path)}
    found = {path: analyse(text, path, quick, _USUAL).findings for path, text in code.items()}
    different = []
    for path, text in reversed(code.items()):
        if found[path] != analyse(text, path, plain, _USUAL, shortcuts=False).findings:
            different.append(path)
    return len(code), sum(map(len, found.values())), different


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", type=Path, nargs="+", help="folders of Python source")
    roots = [folder.resolve() for folder in parser.parse_args().projects]
    heading("Project", "Files", "Findings", "Files that differ")
    different = []
    gc.disable()
    for root in roots:
        gc.collect()
        files, findings, own = _compare(root)
        row(root.name, str(files), str(findings), str(len(own)))
        different += own
    sys.exit("\n".join(map(str, different)) or 0)


if __name__ == "__main__":
    main()
