// Finds hearth's own processes, and tells when they are well, without asking the supervisor: a
// question to it would replace dead shims, and hearth has to recover unaided.
import { Hosts } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { requireHomeConfig } from "../../src/system/home.ts";
import type { Installation } from "../support/installation.ts";
import { processesUnder } from "../support/leftovers.ts";

const ROLES = {
  etcd: /\/bin\/etcd --/,
  apiserver: /\/bin\/kube-apiserver --/,
  "controller-manager": /\/bin\/kube-controller-manager --/,
  manager: /\/hearth\.js manager --supervised $/,
  agent: /\/hearth\.js agent --supervised $/,
  watchdog: /supervise watchdog /,
  "component's shim": /supervise (start|revive) (?!.*-vmm-)/,
  forwarder: /^hearth-native forward $/,
  "VMM's shim": /supervise (start|revive) .*-vmm-/,
};

export type Role = keyof typeof ROLES;
export const ALL_ROLES = Object.keys(ROLES) as Role[];

let killedForwarders = 0;
/** Connections to a published port end with its forwarder. */
export const forwarderKills = (): number => killedForwarders;

export async function pidsOf({ home }: Installation, role: Role): Promise<number[]> {
  return (await processesUnder(home.root)).filter(({ command }) => ROLES[role].test(command)).map(({ pid }) => pid);
}

/** Signals a process only while it is still this installation's. Says whether it did. */
export async function strike(at: Installation, role: Role, pid: number, signal: NodeJS.Signals): Promise<boolean> {
  if (!(await pidsOf(at, role)).includes(pid)) return false;
  if (role === "forwarder" && signal === "SIGKILL") killedForwarders++;
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Returns a check that throws, naming what is unwell, until every component serves again. */
export async function healthCheck(at: Installation): Promise<() => Promise<true>> {
  const { ports } = await requireHomeConfig(at.home);
  const urls = {
    agent: `http://127.0.0.1:${await at.island.expose(ports.agentHealth)}/readyz`,
    manager: `http://127.0.0.1:${await at.island.expose(ports.managerHealth)}/readyz`,
  };
  return async () => {
    const host = await (await at.api()).get(Hosts, keyFor("local"));
    if (!host || !isReady(host)) throw new Error(`the Host is not Ready: ${host?.status?.message}`);
    for (const [name, url] of Object.entries(urls)) {
      const response = await fetch(url, { signal: AbortSignal.timeout(5000) }).catch(() => undefined);
      await response?.body?.cancel();
      if (!response?.ok) throw new Error(`the ${name} is not ready`);
    }
    return true;
  };
}
