// Declares HostProcesses on an installation's own host, and reads what came of them.
import { readFile } from "node:fs/promises";
import { outputOf } from "../../src/agent/controllers/host-process/launcher.ts";
import { HostProcesses } from "../../src/api/kinds.ts";
import { type Kind, type KubeObject, keyFor, keyOf } from "../../src/api/meta.ts";
import type { HostProcess, HostProcessInput } from "../../src/api/v1alpha1/host-process.ts";
import type { Installation } from "./installation.ts";
import { until } from "./wait.ts";

export const HOST_NAMESPACE = "host-local";

export function shell(script: string, ...args: string[]): HostProcessInput {
  return { exec: "/bin/sh", args: ["-c", script, "sh", ...args] };
}

/** A zombie is not alive. */
export async function isAlive(pid: number | undefined): Promise<boolean> {
  return /\) [^ZX] /.test(await readFile(`/proc/${pid}/stat`, "utf8").catch(() => ""));
}

export function pidOf({ status }: { status?: { runtime?: { pid: number } } }): number {
  if (!status?.runtime) throw new Error(`no process is recorded in ${JSON.stringify(status)}`);
  return status.runtime.pid;
}

/** Deletes an object, and waits until it has gone. */
export async function remove<T extends KubeObject>(at: Installation, kind: Kind<T>, object: T): Promise<void> {
  const api = await at.api();
  await api.delete(kind, object);
  await until(`${object.metadata.name} to go`, async () => !(await api.get(kind, keyOf(object))), 180_000);
}

/** `at` is asked at each call, so that a suite can make this before its installation has started. */
export function hostProcesses(at: () => Installation) {
  const create = async (name: string, spec: HostProcessInput) =>
    (await at().api()).create(HostProcesses, { metadata: { name, namespace: HOST_NAMESPACE }, spec });
  const reaches = (name: string, phase: string) =>
    at().until(HostProcesses, name, ({ status }) => status?.phase === phase);
  const output = (process: HostProcess) => readFile(outputOf(at().home, process).stdout, "utf8");
  return {
    create,
    reaches,
    output,
    /** Creates one, and waits for a phase. */
    async run(name: string, spec: HostProcessInput, phase = "Running") {
      await create(name, spec);
      return reaches(name, phase);
    },
    edit: async (name: string, spec: HostProcessInput) =>
      (await at().api()).patch(HostProcesses, keyFor(name, HOST_NAMESPACE), { spec }),
    prints: (process: HostProcess, text: string) =>
      until(`${process.metadata.name} to print ${text}`, async () => (await output(process)).includes(text)),
  };
}

/** Words and variables that a shell, systemd or a careless encoder would change. */
export const AWKWARD = {
  args: ["", " ", "a b", "$HOME", "$$", "%n %%", "\\n\\", "'\"", "two\nlines\r\n", ";", "*", "--", "é😀", "\x01\x7f"],
  env: [
    { name: "EMPTY", value: "" },
    { name: "odd name.é", value: " $PATH %h \\ '\" \n=😀 " },
    { name: "LONG", value: "x".repeat(100_000) },
    { name: "PATH", value: "/nowhere" },
  ],
};

/** A process that waits with the awkward words, and what /proc must then show as its cmdline and environ. */
export function awkwardProcess() {
  const spec = { exec: "/usr/bin/perl", args: ["-e", "sleep", "--", ...AWKWARD.args], env: AWKWARD.env };
  return {
    spec,
    cmdline: [spec.exec, ...spec.args, ""].join("\0"),
    variables: spec.env.map(({ name, value }) => `${name}=${value}`).sort(),
  };
}

export function variablesIn(environ: string): string[] {
  return environ.split("\0").slice(0, -1).sort();
}
