import { spawn } from "node:child_process";
import { once } from "node:events";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import type { Backend, Supervisor, SupervisorOptions } from "../../src/supervisor/supervisor.ts";
import { assetPath } from "../../src/system/assets.ts";
import { nativePath, requireNative } from "../../src/system/native.ts";

/** A supervisor that lives in another process, with the functions that go with one. */
export interface RemoteSupervisor extends Supervisor {
  call<T = void>(method: string, argument?: unknown): Promise<T>;
  /** Closes it, and waits for its process to end by itself. */
  end(): Promise<void>;
}

/** Bundles systemd-visitor.ts into `folder` as a release is bundled, so that any user can run it. Returns its path. */
export async function bundleVisitor(folder: string): Promise<string> {
  const outdir = join(folder, "chunks");
  await cp(assetPath("native"), join(folder, "native"), { recursive: true });
  await cp(requireNative(), nativePath(folder));
  await build({
    entryPoints: [fileURLToPath(new URL("systemd-visitor.ts", import.meta.url))],
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    platform: "node",
    format: "esm",
    banner: { js: `import { createRequire } from "node:module"; const require = createRequire(import.meta.url);` },
  });
  return join(outdir, "systemd-visitor.mjs");
}

/** `command` runs the bundled visitor. */
export function remoteSupervisor(
  [program, args]: [string, string[]],
  backend: Backend,
  options: SupervisorOptions,
): RemoteSupervisor {
  const child = spawn(program, [...args, JSON.stringify({ backend, options })], { stdio: ["pipe", "pipe", "inherit"] });
  const waiting = new Map<number, (reply: { value?: unknown; error?: string }) => void>();
  const watchers = new Set<(name: string | undefined) => void>();
  const ended = once(child, "close").then(() => {
    for (const settle of waiting.values()) settle({ error: "the supervisor's process has ended" });
  });
  let calls = 0;
  let watching = false;

  createInterface({ input: child.stdout }).on("line", (line) => {
    const reply = JSON.parse(line);
    if ("changed" in reply) for (const onChange of watchers) onChange(reply.changed ?? undefined);
    else waiting.get(reply.id)?.(reply);
  });

  function call<T = void>(method: string, argument?: unknown): Promise<T> {
    return new Promise((done, fail) => {
      waiting.set(++calls, ({ value, error }) => (error === undefined ? done(value as T) : fail(new Error(error))));
      child.stdin.write(`${JSON.stringify({ id: calls, method, argument })}\n`);
    });
  }

  return {
    backend,
    call,
    inspect: (name) => call("inspect", name),
    list: () => call("list"),
    start: (spec) => call("start", spec),
    stop: (name) => call("stop", name),
    setLimits: (name, limits) => call("setLimits", { name, limits }),
    markShutdown: (name) => call("markShutdown", name),
    remove: (name) => call("remove", name),
    watch(onChange) {
      if (!watching) void call("watch");
      watching = true;
      watchers.add(onChange);
      return () => watchers.delete(onChange);
    },
    close: () => void child.stdin.end(),
    end() {
      child.stdin.end();
      return ended;
    },
  };
}
