"""`pytest --torchlint`.

Any release of pytest loads this at every start, so without the flag it imports no more and uses nothing new.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("torchlint")
    group.addoption(
        "--torchlint",
        action="store_true",
        help="Fail a test in which a NaN or Inf reaches a loss, a gradient or a model's state.",
    )
    group.addoption("--torchlint-save", metavar="DIR", help="The same, and keep operands and a replay here.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_torchlint: do not watch this test for NaN and Inf")
    save = config.getoption("torchlint_save")
    if config.getoption("torchlint") or save:
        from torchlint.runtime.versions import objection

        if complaint := objection():
            raise pytest.UsageError(f"--torchlint: {complaint}")
        config.pluginmanager.register(_Watching(save and str(config.invocation_params.dir / save)))


class _Watching:
    def __init__(self, save: str | None) -> None:
        self._save = save

    def pytest_runtest_call(self, item: pytest.Item) -> None:
        """It runs before pytest's own. No kind of hook wrapper can fail a test in every release of pluggy."""
        if not item.get_closest_marker("no_torchlint"):
            runtest = item.runtest
            vars(item)["runtest"] = partial(self._run, runtest)
            item.addfinalizer(lambda: vars(item).update(runtest=runtest))

    def _run(self, runtest: Callable[[], None]) -> None:
        from torchlint.runtime.errors import NonFiniteError
        from torchlint.runtime.run.watching import raising

        try:
            with raising(self._save):
                return runtest()
        except NonFiniteError as error:
            report = f"torchlint: {error}"
        # The traceback would show torchlint's own frames, and the report has the user's.
        pytest.fail(report, pytrace=False)
