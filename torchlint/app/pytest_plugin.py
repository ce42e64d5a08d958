"""`pytest --torchlint`. pytest loads this at every start, so it imports nothing more without the flag."""

from collections.abc import Generator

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

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        if item.get_closest_marker("no_torchlint"):
            return (yield)
        from torchlint.runtime.errors import NonFiniteError
        from torchlint.runtime.run.watching import raising

        try:
            with raising(self._save):
                return (yield)
        except NonFiniteError as error:
            report = f"torchlint: {error}"
        # The traceback would show torchlint's own frames, and the report has the user's.
        pytest.fail(report, pytrace=False)
