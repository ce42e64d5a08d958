// A real VS Code with the packaged extension: code-server on loopback, shown in Chromium.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, type Page } from "playwright-core";

const PATIENCE = 60_000;
const QUIET = {
  "chat.disableAIFeatures": true,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "security.workspace.trust.startupPrompt": "never",
  "telemetry.telemetryLevel": "off",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
};

export interface Setup {
  /** By their paths in a scratch home, where `project` is the workspace. One with `#!` is executable. */
  files: Record<string, string>;
  settings?: object;
  trusted?: boolean;
  /** Put before the system's folders on PATH. */
  path?: string[];
}

export class Workbench {
  constructor(
    readonly page: Page,
    readonly home: string,
  ) {}

  /** An entry of Quick Open: a file, or a command after `>`. */
  async pick(text: string): Promise<void> {
    const row = this.page.locator(".quick-input-list .monaco-list-row.focused", {
      hasText: text.replace(">", ""),
    });
    await until(async () => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(text, { timeout: 3000 });
      await row.waitFor({ timeout: 3000 });
    });
    await this.page.keyboard.press("Enter");
  }

  async goTo(line: number, column: number): Promise<void> {
    await this.page.keyboard.press("Control+g");
    await this.page.locator(".quick-input-box input").fill(`:${line}:${column}`);
    await this.page.keyboard.press("Enter");
  }

  line(text: string) {
    return this.page.locator(".view-line:visible", { hasText: text });
  }

  async warnings(count: number): Promise<void> {
    const label = count ? `Warnings: ${count}` : "No Problems";
    await this.page.locator(`[id="status.problems"] [aria-label^="${label}"]`).waitFor();
  }

  /** Opens the menu at the cursor. */
  async quickFixes() {
    const rows = this.page.locator(".action-widget .monaco-list-row.action", { hasText: "torchlint" });
    await until(async () => {
      await this.page.keyboard.press("Control+.");
      await rows.first().waitFor({ timeout: 5000 });
    });
    return rows;
  }

  async quickFix(title: string): Promise<void> {
    const rows = await this.quickFixes();
    const chosen = rows.filter({ hasText: title }).and(this.page.locator(".focused"));
    await until(async () => {
      if (await chosen.count()) return;
      await this.page.keyboard.press("ArrowDown");
      throw new Error(`no "${title}" in ${await rows.allInnerTexts()}`);
    });
    await this.page.keyboard.press("Enter");
  }

  async notified(text: string): Promise<void> {
    await this.page.locator(".notification-toast", { hasText: text }).waitFor();
  }
}

/** Tries again while the step throws. */
export async function until(step: () => unknown): Promise<void> {
  for (const deadline = Date.now() + PATIENCE; ; await sleep(200)) {
    try {
      await step();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export async function inWorkbench(
  setup: Setup,
  test: (workbench: Workbench) => Promise<void>,
): Promise<void> {
  const home = mkdtempSync(join(tmpdir(), "torchlint-"));
  const settings = JSON.stringify({ ...QUIET, ...setup.settings });
  // VS Code takes its extensions' PATH from a login shell.
  const profile = `export PATH="${[...(setup.path ?? []), "/usr/bin", "/bin"].join(delimiter)}"`;
  const files = { ...setup.files, "data/User/settings.json": settings, ".profile": profile };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
  const codeServer = program("CODE_SERVER", "code-server");
  const env = {
    HOME: home,
    PATH: [dirname(codeServer), "/usr/bin", "/bin"].join(delimiter),
    PASSWORD: randomUUID(),
    EXTENSIONS_GALLERY: "{}",
  };
  const folders = ["--user-data-dir", join(home, "data"), "--extensions-dir", join(home, "extensions")];
  execFileSync(codeServer, [...folders, "--install-extension", resolve("torchlint.vsix")], { env });
  const flags = [
    "--bind-addr=127.0.0.1:0",
    "--disable-telemetry",
    "--disable-update-check",
    "--disable-proxy",
  ];
  const trust = setup.trusted === false ? [] : ["--disable-workspace-trust"];
  const browser = await chromium.launch({ executablePath: program("CHROMIUM", "chromium") });
  const server = spawn(codeServer, [...folders, ...flags, ...trust, join(home, "project")], {
    env,
    stdio: ["ignore", "pipe", "ignore"],
    detached: true,
  });
  const ended = once(server, "exit");
  try {
    const page = await browser.newPage({ viewport: { width: 1100, height: 640 } });
    page.setDefaultTimeout(PATIENCE);
    await page.route(
      ({ hostname }) => hostname !== "127.0.0.1",
      (route) => route.abort(),
    );
    await page.goto(await address(server.stdout));
    await page.locator("input[type=password]").fill(env.PASSWORD);
    await page.keyboard.press("Enter");
    await page.locator(".explorer-item").first().waitFor();
    await test(new Workbench(page, home)).catch(async (error) => {
      await page.screenshot({ path: "out/failure.png" });
      throw error;
    });
  } finally {
    await browser.close();
    if (server.pid && server.exitCode === null) process.kill(-server.pid, "SIGKILL");
    await ended;
    rmSync(home, { recursive: true, maxRetries: 5 });
  }
}

async function address(output: NodeJS.ReadableStream): Promise<string> {
  for await (const line of createInterface({ input: output })) {
    const [found] = line.match(/http:\/\/127\.0\.0\.1:\d+/) ?? [];
    if (found) return found;
  }
  throw new Error("code-server ended before it listened");
}

function program(variable: string, name: string): string {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name));
  const found = process.env[variable] ?? onPath.find(existsSync);
  if (!found) throw new Error(`put ${name} on PATH, or name it in ${variable}`);
  return resolve(found);
}
