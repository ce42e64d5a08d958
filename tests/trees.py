"""A scratch project, and the command run on it."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import torchlint.__main__
from torchlint.app.cli import main
from torchlint.engine.jobs import Job
from torchlint.engine.text import answer
from torchlint.program.project import Project

COMMAND = (sys.executable, torchlint.__main__.__file__)


class InProcess:
    """Stands in for the pool of workers, which takes a third of a second to start."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.analysed, self.calls = [], 0
        self.project = Project({})

    def __call__(self, requests, snapshot):
        self.analysed += [one.path.name for one in requests if isinstance(one, Job)]
        self.calls += 1
        self.project = Project(snapshot.texts, snapshot.root, self.project)
        return [answer(one, self.project) for one in requests]

    def close(self):
        pass


class Tree:
    def __init__(self, root: Path):
        self.root = root
        self.analyser = InProcess()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def run(self, *arguments, stdin=None, env=None):
        """In this process."""
        self.analyser.reset()
        return CliRunner().invoke(main, arguments, input=stdin, env=env, catch_exceptions=False)

    def check(self, *arguments, **options):
        return self.run("check", *arguments, **options)

    def findings(self, *arguments, **options):
        done = self.check("--output-format", "json", *arguments, **options)
        assert done.exit_code in (0, 1), done.stderr
        return json.loads(done.stdout)

    def found(self, *arguments, **options):
        """Each finding as `file:row:column CODE`, with the cell before the row in a notebook."""
        return [
            f"{one['filename']}:{'' if one['cell'] is None else 'cell {cell}:'.format_map(one)}"
            f"{one['location']['row']}:{one['location']['column']} {one['code']}"
            for one in self.findings(*arguments, **options)
        ]

    def files(self, *arguments):
        """Those that have a finding."""
        return [one["filename"] for one in self.findings(*arguments)]

    def spawn(self, *arguments, **options):
        """In a process of its own, with real workers."""
        return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=120, **options)
