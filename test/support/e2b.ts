// A gateway, and E2B's own SDKs at pinned versions. They are kept in the cache, since `npm start` has no use for them.

import { mkdir } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { exists, publish } from "../../src/system/files.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { withLock } from "../../src/system/lock.ts";
import { ensurePackages } from "./apt.ts";
import { succeed } from "./command.ts";
import { HEARTH, type Installation } from "./installation.ts";
import { until } from "./wait.ts";

/** The first creates sandboxes at /sandboxes, and the second at /v2/sandboxes. */
export const NPM_VERSIONS = ["2.45.0", "2.62.1"];
const PYPI_VERSION = "2.68.0";

async function installed(name: string, install: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = join(cacheFolder(), "test", name);
  await mkdir(join(cacheFolder(), "test"), { recursive: true });
  await withLock(`${folder}.lock`, async () => (await exists(folder)) || publish(folder, install));
  return folder;
}

export async function npmSdk(version = NPM_VERSIONS[1]) {
  const folder = await installed(`e2b-npm-${version}`, (prefix) =>
    succeed(["npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", `e2b@${version}`]),
  );
  return createRequire(join(folder, "index.js"))("e2b");
}

/** Resolves to a folder for PYTHONPATH. */
export async function pypiSdk(): Promise<string> {
  await ensurePackages({ "python3-pip": "pip3" });
  return installed(`e2b-pypi-${PYPI_VERSION}`, (target) =>
    succeed(["python3", "-m", "pip", "install", "--target", target, `e2b==${PYPI_VERSION}`]),
  );
}

/** An island has no way out, so the image behind the template "base" is built first. */
export function setUpGateway(): Promise<string> {
  return succeed([...HEARTH, "setup", "--gateway"]);
}

/** `settings` are the variables that it printed. `options` let an SDK in this process reach it. */
export async function startGateway(h: Installation, flags: string[] = []) {
  const { child, output, ended } = h.begin(["gateway", "--port", "0", ...flags]);
  await Promise.race([
    until("the gateway's settings", async () => output.stdout.includes("E2B_API_KEY")),
    ended.then(({ stderr }) => Promise.reject(new Error(stderr))),
  ]);
  const settings = Object.fromEntries(
    output.stdout
      .trim()
      .split("\n")
      .map((line) => line.split("=")),
  );
  const port = await h.island.expose(Number(new URL(settings.E2B_API_URL).port));
  const url = `http://127.0.0.1:${port}`;
  return {
    settings,
    port,
    options: { apiUrl: url, sandboxUrl: url, apiKey: settings.E2B_API_KEY, requestTimeoutMs: 300_000 },
    async stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      await ended;
    },
  };
}
