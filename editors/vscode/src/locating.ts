// Which torchlint to run, and where. An untrusted workspace has no say in either.
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import type { PythonExtension } from "@vscode/python-extension";
import { extensions, type Uri, workspace } from "vscode";
import { pathSetting } from "./settings";

const NAME = process.platform === "win32" ? "torchlint.exe" : "torchlint";

/** The Python extension's, if that is installed and works. */
export async function environments(): Promise<PythonExtension["environments"] | undefined> {
  const python = extensions.getExtension<PythonExtension>("ms-python.python");
  try {
    return workspace.isTrusted ? (await python?.activate())?.environments : undefined;
  } catch {
    return undefined;
  }
}

export async function interpreter(
  resource = workspace.workspaceFolders?.[0]?.uri,
): Promise<string | undefined> {
  const known = await environments();
  const selected = await known
    ?.resolveEnvironment(known.getActiveEnvironmentPath(resource))
    .catch(() => undefined);
  return selected?.executable.uri?.fsPath;
}

/** It counts, as the shims of pyenv and its like choose a program by the files there. */
export function workingFolder(resource?: Uri): string {
  const folder = (resource && workspace.getWorkspaceFolder(resource)) ?? workspace.workspaceFolders?.[0];
  return workspace.isTrusted && folder?.uri.scheme === "file" ? folder.uri.fsPath : homedir();
}

/** Always the installed script, since `python -m` would import from the working folder. */
export async function executable(): Promise<string> {
  const setting = pathSetting();
  if (setting) {
    const path = resolve(workingFolder(), setting);
    if (isExecutable(path)) return path;
    throw new Error("The setting torchlint.path names no executable file.");
  }
  const python = await interpreter();
  const folders = [
    ...(python ? [dirname(python), join(dirname(python), "Scripts")] : []),
    ...(process.env.PATH ?? "").split(delimiter),
    join(homedir(), ".local", "bin"),
  ];
  const found = folders
    .filter(isAbsolute)
    .map((folder) => join(folder, NAME))
    .find(isExecutable);
  if (found) return found;
  throw new Error(
    'The command was not found. In a clone of its repository, run "pip install ." with the selected ' +
      'interpreter, or "pipx install .". Then restart the server. Or name the command in torchlint.path.',
  );
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
