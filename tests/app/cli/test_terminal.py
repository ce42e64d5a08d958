import sys

import pytest

from torchlint.app.cli import terminal


@pytest.mark.parametrize(
    ("is_terminal", "patience", "shows"), [(True, -1, True), (False, -1, False), (True, 1e9, False)]
)
def test_progress_shows_on_a_terminal_once_the_run_is_long(capsys, monkeypatch, is_terminal, patience, shows):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(terminal, "_SECONDS_BEFORE_PROGRESS", patience)
    assert list(terminal.with_progress(range(5), 5)) == [0, 1, 2, 3, 4]
    captured = capsys.readouterr()
    assert (captured.out, "Checking" in captured.err) == ("", shows)
