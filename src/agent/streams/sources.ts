// Finds what a stream's route names on this host, and opens it.

import { once } from "node:events";
import { constants, open } from "node:fs";
import { connect, Socket } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { componentOfUnit, runID } from "../../api/host-names.ts";
import { Disks, HostProcesses } from "../../api/kinds.ts";
import { type Key, keyFor, keyOf, keyText } from "../../api/meta.ts";
import { ANNOTATIONS, parentOf } from "../../api/names.ts";
import type { Disk } from "../../api/v1alpha1/disk.ts";
import type { MicroVM } from "../../api/v1alpha1/microvm.ts";
import { NoGuestAgent } from "../../guest/agent/control.ts";
import { readDenials } from "../../network/live-policy.ts";
import type { Channel } from "../../protocol/guest/channel.ts";
import { NO_GUEST_AGENT_STATUS, type StreamRoute } from "../../protocol/streams.ts";
import { anySignal } from "../../system/abort.ts";
import { componentLog, type Home } from "../../system/home.ts";
import { SCREEN } from "../../vmm/driver.ts";
import { CONSOLE_INPUT } from "../../vmm/launch.ts";
import { connectToVmm } from "../../vmm/socket.ts";
import { backupSource } from "../backup/source.ts";
import type { AgentContext } from "../context.ts";
import { outputOf } from "../controllers/host-process/launcher.ts";
import { namespaceOf } from "../controllers/microvm/run/network.ts";
import { consoleLog } from "../controllers/microvm/run/prepare.ts";
import { usageOf } from "../usage.ts";
import { StreamError } from "./authorize.ts";
import { exportDisk } from "./export.ts";
import { readLog } from "./follow-log.ts";
import type { GuestAccess } from "./guest-access.ts";
import { relayToGuest } from "./guest-relay.ts";
import type { Source } from "./source.ts";

const REPLAY_BYTES = 4096;

/** A route that the gate has admitted. */
type Admitted = StreamRoute & Key;

export async function openSource(
  context: AgentContext,
  { home, access }: { home: Home; access: GuestAccess },
  route: Admitted,
  signal: AbortSignal,
): Promise<Source> {
  if (route.resource === Disks.plural) return backupSource(context, home, route, signal);
  if (route.resource === HostProcesses.plural) return processLogs(context, home, route, signal);
  if (route.stream === "logs") return consoleLogs(context, home, route, signal);
  if (route.stream === "export") return exportDisk(context, home, rootDisk(context, route), route.name, signal);
  const microVM = currentRun(context, route);
  if (route.stream === "usage") return usage(context, home, microVM);
  if (route.stream === "denials") return denials(context, home, microVM);
  if (route.stream === "exec") return guestAgent(context, access, microVM, signal);
  await access.use(microVM, signal);
  const plan = await context.runs.plan(runID(microVM));
  if (!plan) throw new StreamError(409, `VM "${route.name}" has stopped`);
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
  const followWhile = (): boolean => hasGuest(context.microVMs.get(keyOf(microVM)));
  const { lastBytes = REPLAY_BYTES } = route;
  return {
    outputs: [readLog(consoleLog(home, plan.disks[0]), { lastBytes, followWhile, signal })],
    input: new Socket({ fd, readable: false }),
  };
}

/** The connection is no use of the guest by itself, but each of its streams is. */
async function guestAgent(
  { runs }: AgentContext,
  access: GuestAccess,
  microVM: MicroVM,
  connected: AbortSignal,
): Promise<Source> {
  const id = runID(microVM);
  async function open(signal: AbortSignal): Promise<Channel> {
    await access.use(microVM, signal);
    return runs.guestChannel(id);
  }
  async function next(): Promise<Channel> {
    if (!(await runs.saved(id))) throw new Error("the guest has gone");
    await access.awaitResume(microVM, connected);
    return runs.guestChannel(id);
  }
  // Until then a fork's guest is still its source.
  if (!(await runs.plan(id))?.resumes && (await runs.lacksIdentity(id)))
    throw new StreamError(409, "the VM is not ready");
  const arriving = new AbortController();
  try {
    const first = await open(anySignal(connected, arriving.signal));
    return { outputs: [], serve: (connection) => relayToGuest(connection, { first, open, next }) };
  } catch (error) {
    throw error instanceof NoGuestAgent ? new StreamError(NO_GUEST_AGENT_STATUS, error.message) : error;
  } finally {
    arriving.abort();
  }
}

async function usage(context: AgentContext, home: Home, microVM: MicroVM): Promise<Source> {
  const used = await usageOf(context, home, microVM);
  if (!used) throw new StreamError(409, `the VMM of MicroVM "${microVM.metadata.name}" is not running`);
  return jsonSource(used);
}

function jsonSource(value: object): Source {
  return { outputs: [Readable.from([Buffer.from(JSON.stringify(value))])] };
}

async function denials({ runs }: AgentContext, home: Home, microVM: MicroVM): Promise<Source> {
  const id = runID(microVM);
  if (microVM.status?.phase !== "Running")
    throw new StreamError(409, "the VM is not running, and its denials are not kept");
  if (!(await runs.plan(id))?.policy) throw new StreamError(409, "this run of the VM does not record denials");
  return jsonSource(await readDenials(namespaceOf(home, id)));
}

function hasGuest(microVM: MicroVM | undefined): boolean {
  if (microVM?.spec.incoming?.resume === false) return false;
  return ["Running", "Pausing", "Paused", "Resuming", "Releasing"].some((phase) => phase === microVM?.status?.phase);
}

/** The caller was authorised for a name, so the name must match. The UID alone would not do. */
function currentRun(context: AgentContext, route: Admitted): MicroVM {
  const { name, uid } = route;
  const microVM = context.microVMs.list().find((candidate) => {
    const parent = parentOf(candidate);
    return parent?.uid === uid && keyText(parent.key) === keyText(route) && hasGuest(candidate);
  });
  if (!microVM) throw new StreamError(409, `VM "${name}" is not running on host "${context.hostName}"`);
  return microVM;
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
