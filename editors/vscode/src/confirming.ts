// "Confirm this finding", which runs `torchlint confirm` on the saved file.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  CodeAction,
  CodeActionKind,
  type CodeActionProvider,
  type Diagnostic,
  languages,
  type OutputChannel,
  ProgressLocation,
  type TextDocument,
  window,
  workspace,
} from "vscode";
import { executable, interpreter, workingFolder } from "./locating";
import { overrides } from "./settings";

export const offers: CodeActionProvider = {
  provideCodeActions: (document, _range, { diagnostics }) =>
    (workspace.isTrusted ? diagnostics.filter(isHazard) : []).map((finding) => {
      const title = `torchlint (${finding.code}): confirm this finding (runs your code)`;
      const action = new CodeAction(title, CodeActionKind.QuickFix);
      action.command = { title, command: "torchlint.confirm", arguments: [document, finding] };
      action.diagnostics = [finding];
      return action;
    }),
};

export async function confirm(
  output: OutputChannel,
  document = window.activeTextEditor?.document,
  finding = underCursor(),
): Promise<void> {
  if (!workspace.isTrusted) throw new Error("Confirming runs code, so it needs a trusted workspace.");
  if (!document || !finding) throw new Error("Put the cursor on a line with a finding first.");
  const cell = cellOf(document);
  const file = cell?.notebook ?? document;
  if (file.isDirty || file.uri.scheme !== "file")
    throw new Error("Save the file first, as that is what runs.");

  const python = await interpreter(file.uri);
  const words = [
    "confirm",
    `--select=${finding.code}`,
    `--line=${cell ? `${cell.index + 1}:` : ""}${finding.range.start.line + 1}`,
    "--output-format=full",
    // The finding may show only under the editor's settings.
    ...Object.entries(overrides()).map(([key, value]) => `--config=${key} = ${toml(value)}`),
    ...(python ? [`--python=${python}`] : []),
    file.uri.fsPath,
  ];
  const child = spawn(await executable(), words, {
    cwd: workingFolder(file.uri),
    env: { ...process.env, PYTHONIOENCODING: "utf-8", NO_COLOR: "1" },
    stdio: ["ignore", "pipe", "pipe"],
  });
  output.clear();
  output.show(true);
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => output.append(text));
  }
  await window.withProgress(
    { location: ProgressLocation.Notification, title: `Confirming ${finding.code}`, cancellable: true },
    (_progress, token) => {
      token.onCancellationRequested(() => child.kill("SIGINT"));
      return once(child, "close");
    },
  );
}

function toml(value: unknown): string {
  if (!value || typeof value !== "object" || Array.isArray(value)) return JSON.stringify(value);
  return `{ ${Object.entries(value)
    .map((pair) => pair.map(toml).join(" = "))
    .join(", ")} }`;
}

/** The rules below TL100 are about the file itself, and have nothing to run. */
function isHazard({ source, code }: Diagnostic): boolean {
  return source === "torchlint" && /^TL[1-9]\d+$/.test(String(code));
}

function underCursor(): Diagnostic | undefined {
  const editor = window.activeTextEditor;
  if (!editor) return undefined;
  const at = editor.selection.active;
  const hazards = languages.getDiagnostics(editor.document.uri).filter(isHazard);
  return (
    hazards.find(({ range }) => range.contains(at)) ??
    hazards.find(({ range }) => range.start.line === at.line)
  );
}

function cellOf(document: TextDocument) {
  return workspace.notebookDocuments
    .flatMap((one) => one.getCells())
    .find((cell) => cell.document === document);
}
