import { afterAll, beforeAll } from "vitest";
import { type Installation, type InstallationOptions, startInstallation } from "./installation.ts";

/** One installation for a whole file. The object is filled in before the first test. */
export function sharedInstallation(options?: InstallationOptions): Installation {
  const installation = {} as Installation;
  beforeAll(async () => void Object.assign(installation, await startInstallation(options)));
  afterAll(() => installation.destroy?.());
  return installation;
}

export function machine(name: string, spec: object = {}): object {
  return { kind: "VirtualMachine", metadata: { name }, spec };
}

/** Applies VMs, and waits until all are Ready. */
export async function boot(installation: Installation, specs: Record<string, object>): Promise<void> {
  await installation.apply(...Object.entries(specs).map(([name, spec]) => machine(name, spec)));
  const names = Object.keys(specs).map((name) => `vm/${name}`);
  await installation.hearth(["wait", ...names, "--for=condition=Ready", "--timeout=170s"]);
}

export async function remove(installation: Installation, ...names: string[]): Promise<void> {
  await installation.hearth(["delete", "vm", ...names]);
}
