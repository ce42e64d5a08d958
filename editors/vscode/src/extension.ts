// Starts `torchlint server`, and starts it anew whenever another may be meant.
import { setTimeout as sleep } from "node:timers/promises";
import {
  CodeActionKind,
  commands,
  type Diagnostic,
  type ExtensionContext,
  type LogOutputChannel,
  languages,
  type TextDocument,
  window,
  workspace,
} from "vscode";
import { DidChangeConfigurationNotification, LanguageClient } from "vscode-languageclient/node";
import { confirm, offers } from "./confirming";
import { environments, executable, workingFolder } from "./locating";
import { overrides } from "./settings";

// Not the other schemes, in which git shows a file's earlier versions.
const SCHEMES = ["file", "untitled"];
const PYTHON = [...SCHEMES, "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" }));

let client: LanguageClient | undefined;
let latestStart = Promise.resolve();

export async function activate({ subscriptions }: ExtensionContext): Promise<void> {
  const log = window.createOutputChannel("torchlint", { log: true });
  const verdicts = window.createOutputChannel("torchlint confirm");
  const restart = () => {
    latestStart = latestStart.then(() => start(log)).catch(complain);
    return latestStart;
  };
  const followInterpreter = async () => {
    (await environments())?.onDidChangeActiveEnvironmentPath(restart, undefined, subscriptions);
    await restart();
  };
  subscriptions.push(
    log,
    verdicts,
    commands.registerCommand("torchlint.restart", restart),
    commands.registerCommand("torchlint.confirm", (document?: TextDocument, finding?: Diagnostic) =>
      confirm(verdicts, document, finding).catch(complain),
    ),
    languages.registerCodeActionsProvider(PYTHON, offers, {
      providedCodeActionKinds: [CodeActionKind.QuickFix],
    }),
    workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("torchlint.path")) restart();
      else if (change.affectsConfiguration("torchlint")) latestStart.then(sendSettings).catch(complain);
    }),
    workspace.onDidGrantWorkspaceTrust(followInterpreter),
  );
  await followInterpreter();
}

export async function deactivate(): Promise<void> {
  const stopping = client;
  client = undefined;
  // This fails for a server that never started or no longer answers, which must not prevent a new one.
  await stopping?.dispose().catch(() => {});
}

async function start(log: LogOutputChannel): Promise<void> {
  await deactivate();
  // The cache lies in the workspace, and Python's `marshal` is not meant for a stranger's bytes.
  const args = workspace.isTrusted ? ["server"] : ["server", "--no-cache"];
  const server = { command: await executable(), args, options: { cwd: workingFolder() } };
  log.info(`Starting ${server.command}`);
  client = new LanguageClient("torchlint", server, {
    documentSelector: PYTHON,
    outputChannel: log,
    initializationOptions: () => ({ settings: overrides() }),
    notebookDocumentOptions: {
      // The interactive window is a notebook too, of copies of code that is checked where it was written.
      filterCells: ({ uri, notebookType }, cells) =>
        SCHEMES.includes(uri.scheme) && notebookType !== "interactive" ? cells : [],
    },
  });
  // A client reports its own failure, and cannot be stopped while it starts. But a server may hang there.
  await Promise.race([client.start().catch(() => {}), sleep(30_000)]);
}

async function sendSettings(): Promise<void> {
  if (!client?.isRunning()) return;
  await client.sendNotification(DidChangeConfigurationNotification.type, {
    settings: { torchlint: overrides() },
  });
}

function complain(error: Error): void {
  window.showErrorMessage(`torchlint: ${error.message}`);
}
