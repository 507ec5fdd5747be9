// Keeps this host's side of each Network. Networks' statuses are the manager's, so it reports through the Host.

import { isRestored } from "../../../api/health.ts";
import { runID, wireguardUnit } from "../../../api/host-names.ts";
import { Networks } from "../../../api/kinds.ts";
import { keyFor } from "../../../api/meta.ts";
import { parentOf } from "../../../api/names.ts";
import type { Network } from "../../../api/v1alpha1/network.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { WorkQueue } from "../../../kube/runtime/queue.ts";
import { namesFor } from "../../../network/attachment.ts";
import { messageOf } from "../../../system/errors.ts";
import type { AgentContext, Wiring } from "../../context.ts";
import { observeHold } from "../../host/hold.ts";

/** Another program may delete a link or flush the rules, and no event says so. */
const REPAIR_MS = 30_000;
const RETRY_MS = 3000;

/** Fills `context.wirings`, and calls `onChange` when one changes. */
export function startNetworkController(context: AgentContext, onChange: () => void): void {
  const { api, clock, fabric, networks, microVMs, runs, wirings } = context;
  if (!context.facts.bridged) return;
  const wired = new Map<string, { wanted: string; dueMs: number }>();
  let written = new Map<string, string>();

  async function wire(network: Network): Promise<void> {
    const { uid, name } = network.metadata;
    const wanted = JSON.stringify([network.status?.vni, network.status?.hosts, network.status?.barred]);
    const last = wired.get(uid);
    if (last?.wanted === wanted && clock.uptimeMs() < last.dueMs) return;
    const wiring = await fabric.wire(network).then(
      (warning): Wiring => ({ name, warning }),
      (error): Wiring => ({ name, problem: messageOf(error) }),
    );
    wired.set(uid, { wanted, dueMs: clock.uptimeMs() + (wiring.problem ? RETRY_MS : REPAIR_MS) });
    if (JSON.stringify(wiring) === JSON.stringify(wirings.get(uid))) return;
    wirings.set(uid, wiring);
    onChange();
  }

  async function writeNames(): Promise<void> {
    const now = new Map<string, string>();
    for (const microVM of microVMs.list()) {
      const { name = "", uid, lease } = microVM.spec.network ?? {};
      const id = runID(microVM);
      const network = networks.get(keyFor(name));
      if (!lease || !network || network.metadata.uid !== uid || !(await runs.plan(id))) continue;
      const text = namesFor(network.status?.members ?? [], fullNamespace(parentOf(microVM)?.key ?? keyFor("")));
      if (written.get(id) !== text) await fabric.setNames(id, text);
      now.set(id, text);
    }
    written = now;
  }

  /** Removes what is wired for Networks that no longer exist. Resolves to whether it found any such orphans. */
  async function collect(): Promise<boolean> {
    const unknown = (ids: string[], known: Network[]): string[] =>
      ids.filter((id) => !known.some(({ metadata }) => fabric.idOf(metadata.uid) === id));
    const suspects = unknown(await fabric.list(), networks.list());
    if (suspects.length === 0) return false;
    if (isRestored(context.hosts.get(keyFor(context.hostName)))) return true;
    const used = (await runs.plans()).flatMap(({ network }) => (network ? [fabric.idOf(network.uid)] : []));
    for (const id of unknown(suspects, (await api.list(Networks)).items))
      if (!used.includes(id)) await fabric.remove(id);
    return true;
  }

  async function work(): Promise<number | undefined> {
    const current = networks.list();
    for (const uid of wirings.keys()) {
      if (current.some(({ metadata }) => metadata.uid === uid)) continue;
      wired.delete(uid);
      wirings.delete(uid);
      onChange();
    }
    if ((await observeHold(context))?.reason === "ShuttingDown") return REPAIR_MS;
    const leftovers = await collect();
    for (const network of current.filter(({ status }) => status?.vni !== undefined)) await wire(network);
    await writeNames();
    if ([...wirings.values()].some(({ problem }) => problem)) return RETRY_MS;
    return leftovers || current.length > 0 ? REPAIR_MS : undefined;
  }

  const queue = new WorkQueue({ ...context, concurrency: 1, work });
  const enqueue = (): void => queue.add("");
  networks.onChange(enqueue);
  microVMs.onChange(({ spec }) => spec.network && enqueue());
  context.gauges.watch(enqueue);
  // When wireguard-go ends, its link goes with it.
  const unit = wireguardUnit(context.unitPrefix);
  const unwatch = context.supervisor.watch((changed) => {
    if (changed !== unit) return;
    for (const last of wired.values()) last.dueMs = Math.min(last.dueMs, clock.uptimeMs() + RETRY_MS);
    clock.after(RETRY_MS, enqueue);
  });
  context.signal.addEventListener("abort", unwatch);
  enqueue();
}
