"""The set-up in docs/editors.md, in a real Neovim."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from samples import LOG, LOG_FIXED, SOFTMAX, SOFTMAX_FIXED

SET_UP, FIX_ALL, _ = re.findall(
    r"```lua\n(.*?)```", (Path(__file__).parents[3] / "docs/editors.md").read_text(), re.DOTALL
)
SESSION = f"""
local function shown(count)
  assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == count end), "no diagnostics")
  return vim.diagnostic.get(0)
end

vim.cmd.edit("loss.py")
local first = shown(2)[1]
vim.fn.writefile({{ "select = []" }}, "torchlint.toml")
shown(0)
vim.fn.delete("torchlint.toml")
shown(2)
{FIX_ALL}
local left = shown(1)[1]
vim.ui.select = function(choices, _, choose) choose(choices[1]) end
vim.api.nvim_win_set_cursor(0, {{ left.lnum + 1, left.col }})
vim.lsp.buf.code_action()
shown(0)
vim.cmd("silent write")
io.stdout:write(vim.json.encode({{ first.code, first.lnum, first.col, left.code }}))
"""


@pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim 0.11 or later on PATH")
def test_neovim_shows_the_diagnostics_and_applies_the_fixes(tree):
    def module(text):
        return text.replace("return", "'🔥'; return")

    tree.write("loss.py", module(SOFTMAX + LOG))
    command = ["nvim", "--headless", "-n", "-i", "NONE", "-u", tree.write("init.lua", SET_UP)]
    environment = os.environ | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "XDG_STATE_HOME": str(tree.root),
    }
    done = subprocess.run(
        [*command, "-l", tree.write("session.lua", SESSION)],
        env=environment,
        capture_output=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["TL202", 4, len("    '🔥'; return ".encode()), "TL103"]
    assert tree.read("loss.py") == module(SOFTMAX_FIXED + LOG_FIXED)
