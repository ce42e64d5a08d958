// The editor's `torchlint.*` settings. VS Code leaves it to each extension to expand variables in them.
import { homedir } from "node:os";
import { workspace } from "vscode";

/** Not for the server. The language client reads `trace`. */
const OWN = ["path", "trace"];

/** The keys of a settings file that the user has set. The others are left to that file. */
export function overrides(): Record<string, unknown> {
  const all = workspace.getConfiguration().get<Record<string, unknown>>("torchlint") ?? {};
  const set = Object.entries(all).filter(([key, value]) => value !== null && !OWN.includes(key));
  const expand = (value: unknown) => (typeof value === "string" ? expanded(value) : value);
  return Object.fromEntries(
    set.map(([key, value]) => [key, Array.isArray(value) ? value.map(expand) : expand(value)]),
  );
}

/** Empty where it rests on a workspace that is not open, or that may not choose a program. */
export function pathSetting(): string {
  const setting = workspace.getConfiguration("torchlint").get<string>("path") ?? "";
  const hasSay = workspace.isTrusted && workspace.workspaceFolders?.length;
  return hasSay || !/\$\{workspaceFolder\b/.test(setting) ? expanded(setting) : "";
}

/** A variable that has no value stays as it is written. */
function expanded(text: string): string {
  return text.replace(/^~(?=[/\\])|\$\{(\w+)(?::([^}]*))?\}/g, (written, variable = "userHome", name) => {
    if (variable === "userHome") return homedir();
    if (variable === "env") return process.env[name] ?? written;
    if (variable !== "workspaceFolder") return written;
    return workspace.workspaceFolders?.find((folder) => !name || folder.name === name)?.uri.fsPath ?? written;
  });
}
