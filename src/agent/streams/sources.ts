// Finds what a stream's route names on this host, and opens it.

import { once } from "node:events";
import { constants, open } from "node:fs";
import { connect, Socket } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { componentOfUnit, runID } from "../../api/host-names.ts";
import { HostProcesses } from "../../api/kinds.ts";
import { type Key, keyFor, keyOf, keyText } from "../../api/meta.ts";
import { ANNOTATIONS, parentOf } from "../../api/names.ts";
import type { Disk } from "../../api/v1alpha1/disk.ts";
import type { MicroVM } from "../../api/v1alpha1/microvm.ts";
import { NoGuestAgent } from "../../guest/agent/control.ts";
import { NO_GUEST_AGENT_STATUS, type StreamRoute } from "../../protocol/streams.ts";
import { componentLog, type Home } from "../../system/home.ts";
import { SCREEN } from "../../vmm/driver.ts";
import { CONSOLE_INPUT } from "../../vmm/launch.ts";
import type { RunPlan } from "../../vmm/run-plan.ts";
import { connectToVmm } from "../../vmm/socket.ts";
import type { AgentContext } from "../context.ts";
import { outputOf } from "../controllers/host-process/launcher.ts";
import { consoleLog } from "../controllers/microvm/run/prepare.ts";
import { StreamError } from "./authorize.ts";
import { exportDisk } from "./export.ts";
import { readLog } from "./follow-log.ts";
import { relayToGuest } from "./guest-relay.ts";
import type { Source } from "./source.ts";
import { readUsage } from "./usage.ts";

const REPLAY_BYTES = 4096;

/** A route that the gate has admitted. */
type Admitted = StreamRoute & Key;

export async function openSource(
  context: AgentContext,
  home: Home,
  route: Admitted,
  signal: AbortSignal,
): Promise<Source> {
  if (route.resource === HostProcesses.plural) return processLogs(context, home, route, signal);
  if (route.stream === "logs") return consoleLogs(context, home, route, signal);
  if (route.stream === "export") return exportDisk(context, home, rootDisk(context, route), route.name, signal);
  const { microVM, plan } = await currentRun(context, route);
  if (route.stream === "usage") return readUsage(context, microVM);
  if (route.stream === "exec") return guestAgent(context, plan, route);
  if (route.stream === "vnc") {
    if (!microVM.spec.display)
      throw new StreamError(409, `VM "${route.name}" has no screen; set spec.display and restart it`);
    const screen = await connectToVmm(join(home.runs, plan.id, SCREEN));
    return { outputs: [screen], input: screen };
  }
  if (route.stream === "ssh") {
    const guest = connect({ port: plan.sshPort, host: "127.0.0.1", noDelay: true });
    await once(guest, "connect");
    return { outputs: [guest], input: guest };
  }
  const fd = await promisify(open)(join(home.runs, plan.id, CONSOLE_INPUT), constants.O_WRONLY | constants.O_NONBLOCK);
  const followWhile = (): boolean => hasVmm(context.microVMs.get(keyOf(microVM)));
  const { lastBytes = REPLAY_BYTES } = route;
  return {
    outputs: [readLog(consoleLog(home, plan.disks[0]), { lastBytes, followWhile, signal })],
    input: new Socket({ fd, readable: false }),
  };
}

async function guestAgent({ runs }: AgentContext, plan: RunPlan, route: Admitted): Promise<Source> {
  // Until then the guest is still its source.
  if (await runs.lacksIdentity(plan.id)) throw new StreamError(409, `VM "${route.name}" is not ready`);
  const { channel, saved } = await runs.guestChannel(plan.id).catch((error) => {
    throw error instanceof NoGuestAgent ? new StreamError(NO_GUEST_AGENT_STATUS, error.message) : error;
  });
  return { outputs: [], serve: (connection) => relayToGuest(connection, channel, saved) };
}

function hasVmm(microVM: MicroVM | undefined): boolean {
  if (microVM?.spec.incoming?.resume === false) return false;
  return microVM?.status?.phase === "Running" || microVM?.status?.phase === "Releasing";
}

/** The caller was authorised for a name, so the name must match. The UID alone would not do. */
async function currentRun(context: AgentContext, route: Admitted): Promise<{ microVM: MicroVM; plan: RunPlan }> {
  const { name, uid } = route;
  const microVM = context.microVMs.list().find((candidate) => {
    const parent = parentOf(candidate);
    return parent?.uid === uid && keyText(parent.key) === keyText(route) && hasVmm(candidate);
  });
  const plan = microVM && (await context.runs.plan(runID(microVM)));
  if (!microVM || !plan) throw new StreamError(409, `VM "${name}" is not running on host "${context.hostName}"`);
  return { microVM, plan };
}

function rootDisk({ disks, hostName }: AgentContext, route: Admitted): Disk {
  const owner = `${keyText(route)}/${route.uid}`;
  const disk = disks.list().find(({ metadata }) => metadata.annotations?.[ANNOTATIONS.virtualMachine] === owner);
  if (!disk) throw new StreamError(404, `VM "${route.name}" has no root disk on host "${hostName}"`);
  return disk;
}

function consoleLogs(context: AgentContext, home: Home, route: Admitted, signal: AbortSignal): Source {
  const disk = rootDisk(context, route);
  const goesOn = (): boolean =>
    context.microVMs.list().some((run) => parentOf(run)?.uid === route.uid && run.status?.lostReason === undefined);
  const followWhile = route.follow ? goesOn : undefined;
  return {
    outputs: [readLog(consoleLog(home, disk.metadata.name), { lastBytes: route.lastBytes, followWhile, signal })],
  };
}

function processLogs(
  { processes, unitPrefix }: AgentContext,
  home: Home,
  route: StreamRoute,
  signal: AbortSignal,
): Source {
  const process = processes.get(keyFor(route.name, route.namespace));
  if (process?.metadata.uid !== route.uid) throw new StreamError(404, `this host has no HostProcess "${route.name}"`);
  let paths = [...new Set(Object.values(outputOf(home, process)))];
  if (process.spec.placement === "mirror") {
    const component = componentOfUnit(unitPrefix, process.spec.unit ?? "");
    if (!component)
      throw new StreamError(404, `"${route.name}" is a mirror; read its logs with: journalctl -u ${process.spec.unit}`);
    paths = [componentLog(home, component)];
  }
  const followWhile = route.follow ? () => processes.get(keyOf(process)) !== undefined : undefined;
  return { outputs: paths.map((path) => readLog(path, { lastBytes: route.lastBytes, followWhile, signal })) };
}
