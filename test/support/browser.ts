// Chromium and "hearth ui", both on an installation's island.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { cacheFolder } from "../../src/system/home.ts";
import { withLock } from "../../src/system/lock.ts";
import { requireProgram } from "../../src/system/run.ts";
import { ensurePackages } from "./apt.ts";
import type { Running } from "./command.ts";
import type { Installation } from "./installation.ts";
import { processesUnder } from "./leftovers.ts";
import { until } from "./wait.ts";

export const PATIENCE_MS = 120_000;
const _CHROMIUM = { name: "chromium", programs: ["chromium"] };
const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
const WINDOW = { viewport: { width: 1360, height: 850 }, reducedMotion: "reduce" } as const;

export interface Served extends Running {
  link: URL;
  stop(): Promise<unknown>;
}

export interface Web {
  /** Starts "hearth ui" with these arguments. It lasts until the test ends. */
  serve(...args: string[]): Promise<Served>;
  /** Opens a link in a fresh profile. A page error or a breach of the content security policy fails the test. */
  visit(link: URL, options?: BrowserContextOptions): Promise<Page>;
  /** Both, at a place such as "virtualmachines/default/web". */
  open(place?: string, ...args: string[]): Promise<Page>;
}

async function launch({ island }: Installation, folder: string): Promise<Browser> {
  // It is on PATH before its libraries are there, so a suite must wait for another's installing.
  await withLock(join(cacheFolder(), "chromium.lock"), () => ensurePackages({ chromium: "chromium" }));
  await mkdir(folder);
  const executablePath = join(folder, "chromium");
  // Its working folder is how whatever it leaves behind is found.
  const script = `#!/bin/sh\ncd "$HOME" && exec ${island.enter.join(" ")} "$BROWSER" "$@"\n`;
  await writeFile(executablePath, script, { mode: 0o755 });
  const env = { PATH: process.env.PATH ?? "", HOME: folder, BROWSER: requireProgram("chromium") };
  return chromium.launch({ executablePath, env, args: QUIET, timeout: PATIENCE_MS });
}

/** One browser for a whole file. Call it after what starts the installation, so that it is closed first. */
export function sharedWeb(at: () => Installation): Web {
  const folder = (): string => join(at().folder, "browser");
  const servers: Served[] = [];
  const problems: string[] = [];
  let browser: Browser | undefined;

  beforeAll(async () => {
    browser = await launch(at(), folder());
  });
  afterEach(async ({ task }) => {
    for (const context of browser?.contexts() ?? []) {
      if (task.result?.state === "fail") console.error(await context.pages()[0]?.locator("body").innerText());
      await context.close();
    }
    await Promise.all(servers.splice(0).map((server) => server.stop()));
    expect(problems.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    if (!browser) return;
    await browser.close();
    await until("Chromium to be gone", async () => (await processesUnder(folder())).length === 0);
  });

  async function serve(...args: string[]): Promise<Served> {
    const running = at().begin(["ui", ...args]);
    const { child, output, ended } = running;
    const stop = (): Promise<unknown> => {
      child.kill();
      return ended;
    };
    const served = { ...running, stop } as Served;
    servers.push(served);
    await until("the link", () => output.stdout.endsWith("\n") || child.exitCode !== null, PATIENCE_MS);
    if (child.exitCode !== null) throw new Error((await ended).stderr);
    return Object.assign(served, { link: new URL(output.stdout) });
  }

  async function visit(link: URL, options?: BrowserContextOptions): Promise<Page> {
    const context = await (browser as Browser).newContext({ ...WINDOW, ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    context.on("weberror", (failure) => problems.push(String(failure.error().stack)));
    context.on("request", (request) => {
      if (!request.url().startsWith(link.origin) && !request.url().startsWith("data:")) problems.push(request.url());
    });
    await context.exposeFunction("breached", (what: string) => problems.push(what));
    await context.addInitScript(
      'addEventListener("securitypolicyviolation", (e) => breached([e.violatedDirective, e.blockedURI, e.sourceFile].join(" ")))',
    );
    const page = await context.newPage();
    await page.goto(link.href);
    return page;
  }

  return {
    serve,
    visit,
    open: async (place = "", ...args) => visit(new URL(`#/${place}`, (await serve(...args)).link)),
  };
}
