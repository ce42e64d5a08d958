import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { inWorkbench, until } from "./workbench";

/** Has torchlint and torch. */
const BIN = resolve(process.env.TORCHLINT_BIN ?? "../../.venv/bin");
const LOSS = `import torch


def rmse(pred, target):
    error = (pred - target) ** 2
    return error.mean().sqrt()


def surprise(logits, actions):
    probs = torch.softmax(logits, dim=-1)
    return -probs.gather(1, actions).log()
`;
const SCORES = "def scores(x):\n    return torch.log(torch.softmax(x, dim=-1))";
const FIX_ALL = { "source.fixAll.torchlint": "explicit" };

/** A torchlint that first notes, in the scratch home, that it was started. */
function noting(name: string): string {
  return `#!/bin/sh\necho "${name} $*" >> "$HOME/started"\nexec "${BIN}/torchlint" "$@"\n`;
}

function started(home: string): string[] {
  return readFileSync(join(home, "started"), "utf8").trim().split("\n");
}

test("a module: findings, evidence, hover, confirm, quick fix, fix-all on save", () => {
  // Neither a shell nor VS Code may expand the name, and Python must not import the workspace's torchlint.
  const name = `$(touch x) \${x} loss.py`;
  const files = { [`project/${name}`]: LOSS, "project/torchlint.py": "raise SystemExit" };
  const settings = { "editor.codeActionsOnSave": FIX_ALL };
  return inWorkbench({ files, settings, path: [BIN] }, async (editor) => {
    const { page, home } = editor;
    await editor.pick("loss.py");
    await editor.warnings(2);
    await editor.goTo(6, 27);
    await editor.pick(">Show or Focus Hover");
    const hover = page.locator(".monaco-hover:visible");
    await hover.getByRole("heading", { name: "root-at-zero (TL101)" }).waitFor();
    assert.match(await hover.innerText(), /loss\.py\(5, 14\): 0 wherever `pred` equals `target`/);
    await page.keyboard.press("Escape");

    await editor.quickFix("confirm this finding");
    await editor.line("1 confirmed.").waitFor();
    await page.keyboard.press("Control+j");

    await editor.pick("loss.py");
    await editor.goTo(6, 27);
    await editor.quickFix("TL101, unsafe");
    await editor.line("return error.mean().clamp_min(1e-12).sqrt()").waitFor();
    await editor.warnings(1);

    await page.keyboard.press("Control+s");
    await editor.warnings(0);
    await until(() => assert.match(readFileSync(join(home, "project", name), "utf8"), /log_softmax/));
    assert.equal(existsSync(join(home, "project/x")), false);
  });
});

test("a notebook: findings, confirm, quick fix, moving and deleting cells, fix-all on save", () => {
  const code = (source: string) => ({
    cell_type: "code",
    metadata: {},
    outputs: [],
    execution_count: null,
    source,
  });
  const cells = [
    { cell_type: "markdown", metadata: {}, source: "Scores" },
    code("%matplotlib inline\nimport torch"),
    code(SCORES.replace("return", "'🔥'; return")),
    ...["second", "third", "fourth"].map((name) =>
      code(SCORES.replace("scores", name).replace(/\bx\b/g, `${name}_x`)),
    ),
  ];
  const notebook = { cells, metadata: { language_info: { name: "python" } }, nbformat: 4, nbformat_minor: 4 };
  const files = { "project/train.ipynb": JSON.stringify(notebook), ".local/bin/torchlint": noting("user") };
  const settings = { "notebook.codeActionsOnSave": FIX_ALL };
  return inWorkbench({ files, settings }, async (editor) => {
    const { page, home } = editor;
    await page.setViewportSize({ width: 1100, height: 1000 });
    await editor.pick("train.ipynb");
    await editor.warnings(4);
    // The next server meets a notebook that is already open.
    await editor.pick(">torchlint: Restart the server");
    await until(() => assert.equal(started(home).length, 2));
    await editor.warnings(4);
    await editor.line("🔥").click();
    await editor.pick(">torchlint: Confirm this finding");
    await editor.line("1 confirmed.").waitFor();
    await editor.line("made-up inputs: scores(").waitFor();
    await page.keyboard.press("Control+j");

    await editor.line("🔥").click();
    await editor.pick(">Notebook: Move Cell Down");
    await editor.line("🔥").click();
    await editor.quickFix("log_softmax");
    await editor.line("'🔥'; return torch.log_softmax(x, dim=-1)").waitFor();
    await editor.warnings(3);
    await editor.line("def third").click();
    await editor.pick(">Notebook: Delete Cell");
    await editor.warnings(2);

    await page.keyboard.press("Control+s");
    await editor.warnings(0);
    await until(() => {
      const saved = readFileSync(join(home, "project/train.ipynb"), "utf8").match(/torch\.log\w*\(\w+/g);
      assert.deepEqual(
        saved,
        ["second_x", "x", "fourth_x"].map((name) => `torch.log_softmax(${name}`),
      );
    });
  });
});

test("an untrusted workspace is checked, and chooses no program until it is trusted", () => {
  const files = {
    "project/loss.py": LOSS,
    "project/.vscode/settings.json": JSON.stringify({ "torchlint.path": "tools/torchlint" }),
    "project/tools/torchlint": noting("setting"),
    "project/torchlint": noting("relative"),
    ".local/bin/torchlint": noting("user"),
  };
  return inWorkbench({ files, trusted: false, path: ["."] }, async (editor) => {
    await editor.pick("loss.py");
    await editor.warnings(2);
    await editor.goTo(6, 27);
    assert.doesNotMatch(String(await (await editor.quickFixes()).allInnerTexts()), /confirm/);
    await editor.page.keyboard.press("Escape");
    assert.deepEqual(started(editor.home), ["user server --no-cache"]);

    await editor.pick(">Workspaces: Manage Workspace Trust");
    await editor.page
      .getByRole("button", { name: /^Trust\b/ })
      .first()
      .click();
    await until(() => assert.equal(started(editor.home).at(-1), "setting server"));
  });
});

test("it says how to install torchlint, follows the selected interpreter, and restarts", () => {
  // Stands in for the Python extension, which only a marketplace has, with the calls of its published API.
  const python = `
    const { commands, EventEmitter, Uri } = require("vscode");
    exports.activate = () => {
      const changed = new EventEmitter();
      let path = process.env.HOME + "/bare/python";
      commands.registerCommand("select", () => changed.fire({ path: (path = process.env.HOME + "/env/python") }));
      return { environments: {
        getActiveEnvironmentPath: () => ({ id: path, path }),
        resolveEnvironment: async ({ path }) => ({ executable: { uri: Uri.file(path) } }),
        onDidChangeActiveEnvironmentPath: changed.event,
      } };
    };`;
  const manifest = {
    name: "python",
    publisher: "ms-python",
    version: "1.0.0",
    engines: { vscode: "^1.91.0" },
    main: "main.js",
    activationEvents: [],
    contributes: { commands: [{ command: "select", title: "Select the other interpreter" }] },
  };
  const files = {
    "project/loss.py": LOSS,
    "env/torchlint": noting("interpreter"),
    "extensions/ms-python.python-1.0.0/package.json": JSON.stringify(manifest),
    "extensions/ms-python.python-1.0.0/main.js": python,
  };
  return inWorkbench({ files }, async (editor) => {
    await editor.pick("loss.py");
    await editor.notified('In a clone of its repository, run "pip install ."');
    await editor.pick(">Select the other interpreter");
    await editor.warnings(2);
    await editor.pick(">torchlint: Restart the server");
    await until(() => assert.deepEqual(started(editor.home), ["interpreter server", "interpreter server"]));
    await editor.warnings(2);
  });
});

test("the editor's settings reach the server and confirm, and their variables are expanded", () => {
  const settings = {
    "torchlint.path": `\${workspaceFolder}/tools/torchlint`,
    "torchlint.per-file-ignores": { "*.py": ["TL202"] },
    "torchlint.exclude": [`\${workspaceFolder}/other.py`],
    "torchlint.min-confidence": "medium",
  };
  const files = {
    "project/loss.py": LOSS,
    "project/.vscode/settings.json": "{}",
    "project/tools/torchlint": noting("setting"),
    ".local/bin/torchlint": noting("user"),
  };
  return inWorkbench({ files, settings, trusted: false }, async (editor) => {
    const { page, home } = editor;
    await editor.pick("loss.py");
    await editor.warnings(1);
    assert.deepEqual(started(home), ["user server --no-cache"]);
    await editor.pick(">Workspaces: Manage Workspace Trust");
    await page
      .getByRole("button", { name: /^Trust\b/ })
      .first()
      .click();
    await until(() => assert.equal(started(home).at(-1), "setting server"));

    await page.keyboard.press("Escape");
    await editor.pick("loss.py");
    await editor.warnings(1);
    await editor.goTo(6, 27);
    await editor.pick(">torchlint: Confirm this finding");
    await until(() => assert.match(String(started(home).at(-1)), /--config=exclude = \["\/.*\/other.py"\]/));
    await editor.line("1 confirmed.").waitFor();

    const changed = { "torchlint.exclude": [`\${workspaceFolder}/loss.py`] };
    writeFileSync(join(home, "project/.vscode/settings.json"), JSON.stringify(changed));
    await editor.warnings(0);
  });
});
