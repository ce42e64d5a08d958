import gc

import pytest
from trees import Tree


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import stays, so the garbage collector is spared it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """An empty project, as the working folder."""
    tree = Tree(tmp_path / "project")
    tree.root.mkdir()
    monkeypatch.chdir(tree.root)
    for name in (
        "NO_COLOR",
        "FORCE_COLOR",
        "TORCHLINT_NO_CACHE",
        "TORCHLINT_CACHE_DIR",
        "GITHUB_STEP_SUMMARY",
    ):
        monkeypatch.delenv(name, raising=False)
    for user in ("gathering", "explain"):
        monkeypatch.setattr(f"torchlint.app.cli.{user}.OnDemand", lambda most_workers: tree.analyser)
    return tree
