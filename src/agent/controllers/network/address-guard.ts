// Keeps guests without `egress: all` from the addresses that the host has now, whenever it got them.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { isPublic } from "../../../api/allow-list.ts";
import { diskID, runID } from "../../../api/host-names.ts";
import { WorkQueue } from "../../../kube/runtime/queue.ts";
import { REFUSE_CHAIN } from "../../../network/filter.ts";
import { hubNamespace } from "../../../network/hub.ts";
import { OUTER_TAP } from "../../../network/layout.ts";
import { enterRun } from "../../../network/live-policy.ts";
import { sleep } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import type { Home } from "../../../system/home.ts";
import { requireProgram, run } from "../../../system/run.ts";
import { PID_FILE } from "../../../vmm/launch.ts";
import type { AgentContext } from "../../context.ts";

const RESTART_MS = 1000;

interface Guarded {
  /** Resolves to nsenter's arguments. */
  enter(): Promise<string[]>;
  isBarred: boolean;
}

export function startAddressGuard(context: AgentContext, home: Home): void {
  const { microVMs, processes, runs, log } = context;
  let addresses: string[] | undefined;
  /** By the id of a run or a sandbox: the addresses that its namespace bars. */
  let barred = new Map<string, string>();

  /** The namespaces that have a guest or control plane with a way out. */
  async function namespaces(): Promise<Map<string, Guarded>> {
    const found = new Map<string, Guarded>();
    for (const microVM of microVMs.list()) {
      const id = runID(microVM);
      const { phase, runtime } = microVM.status ?? {};
      const { egress, allow } = microVM.spec;
      if ((egress === "none" && !allow) || phase !== "Running" || !runtime) continue;
      if ((await runs.plan(id))?.networkLimit) continue;
      // A run gets a new namespace after each pause.
      found.set(`${id} ${runtime.invocationID}`, {
        enter: () => enterRun(join(home.runs, id, PID_FILE)),
        isBarred: egress !== "all",
      });
    }
    for (const { spec, status } of processes.list()) {
      if (spec.sandbox?.network.egress !== "internet" || status?.phase !== "Running") continue;
      const namespace = hubNamespace(home, diskID(spec.sandbox.disk));
      // Each start of one of its processes loads the namespace's rules afresh.
      found.set(`${namespace} ${status.runtime?.invocationID}`, {
        enter: async () => [`--net=${namespace}`],
        isBarred: true,
      });
    }
    return found;
  }

  async function work(): Promise<number | undefined> {
    addresses ??= await publicAddresses();
    if (addresses.length === 0 && barred.size === 0) return undefined;
    const next = new Map<string, string>();
    let failed = false;
    for (const [id, { enter, isBarred }] of await namespaces()) {
      const wanted = isBarred ? addresses.join(", ") : "";
      try {
        const nft = [requireProgram("nft"), "-f", "-"];
        if ((barred.get(id) ?? "") !== wanted)
          await run("nsenter", [...(await enter()), ...nft], { input: rules(wanted) });
        if (wanted) next.set(id, wanted);
      } catch (error) {
        log.warn({ id, cause: messageOf(error) }, "the host's addresses were not barred");
        // Its rules are unknown now, so the next try writes them whatever is wanted then.
        next.set(id, "unknown");
        failed = true;
      }
    }
    barred = next;
    return failed ? RESTART_MS : undefined;
  }

  const queue = new WorkQueue({ ...context, concurrency: 1, work });
  const enqueue = (): void => queue.add("");
  microVMs.onChange(enqueue);
  processes.onChange(({ spec }) => spec.sandbox && enqueue());
  void followAddresses(context, () => {
    void publicAddresses().then(
      (latest) => {
        addresses = latest;
        enqueue();
      },
      (error) => log.warn({ cause: messageOf(error) }, "the host's addresses were not read"),
    );
  });
}

/** Calls `onChange` at the start, and whenever the host gets or loses an address. */
async function followAddresses({ clock, signal }: AgentContext, onChange: () => void): Promise<void> {
  while (!signal.aborted) {
    const command = ["--pdeathsig=KILL", requireProgram("ip"), "-4", "-oneline", "monitor", "address"];
    const monitor = spawn(requireProgram("setpriv"), command, { stdio: ["ignore", "pipe", "ignore"] });
    monitor.stdout.on("data", onChange);
    onChange();
    await once(monitor, "close").catch(() => {});
    await sleep(clock, RESTART_MS, signal);
  }
}

/** Addresses on links that are down count too, since the host still answers on them. */
async function publicAddresses(): Promise<string[]> {
  const links: { addr_info: { local: string }[] }[] = JSON.parse(await run("ip", ["-json", "-4", "address"]));
  const all = links.flatMap(({ addr_info }) => addr_info.map(({ local }) => local));
  return [...new Set(all.filter(isPublic))].sort();
}

/** Declaring a table first lets it be deleted whether or not it was there. */
function rules(addresses: string): string {
  const table = "table ip hearth-host";
  const rule = `oifname ${OUTER_TAP} ip daddr { ${addresses} } goto refuse`;
  const contents = `${table} {
  ${REFUSE_CHAIN}
  chain passing { type filter hook forward priority filter; ${rule}; }
  chain calling { type filter hook output priority filter; ${rule}; }
}
`;
  return `${table}\ndelete ${table}\n${addresses ? contents : ""}`;
}
