// Each kind's actions: when they can work, and what they ask first.
import type { VNode } from "preact";
import type { KubeObject } from "../../../api/meta.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { Pool } from "../../../api/v1alpha1/pool.ts";
import type { Snapshot } from "../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { type Order, type RightRequest, snapshotName } from "../../protocol.ts";
import type { FieldSpec } from "../forms/field.tsx";
import * as can from "../logic/availability.ts";
import { effectsOfDeleting, whyNoDeletion } from "../logic/deletion.ts";
import { countText, durationText } from "../logic/format.ts";
import { type Format, name, number } from "../logic/formats.ts";
import { sentence } from "../logic/health.ts";
import { sortedBy } from "../logic/rows.ts";
import { SAVE_MEMORY } from "../logic/wording.ts";
import type { World } from "../logic/world.ts";
import { useWorld } from "../state/objects.ts";
import { go, listLink } from "../state/route.ts";
import { MOST_NAMED, type Question, type Subject } from "./ask.tsx";

export interface Action<T extends KubeObject = KubeObject> {
  label: string;
  /** The right that it needs. Without a kind, that is a right to the object itself. */
  needs: Pick<RightRequest, "verb"> & Partial<Pick<RightRequest, "kind">>;
  /** It takes one object at a time. */
  single?: boolean;
  isShown?(objects: T[]): boolean;
  whyNot?(object: T, world: World): string | undefined;
  /** An order is sent at the click, and a question is asked first. */
  begin(objects: T[], world: World): Order | Question;
}

const PATCH: Action["needs"] = { verb: "patch" };
const CREATE_VM: Action["needs"] = { verb: "create", kind: "VirtualMachine" };
const MOST_COUNT = 1000;

function countFrom(least: number): Format {
  const fits = (text: string): boolean =>
    /^\s*\d+\s*$/.test(text) && Number(text) >= least && Number(text) <= MOST_COUNT;
  return {
    ...number,
    objection: (text) => (fits(text) ? undefined : `must be a whole number from ${least} to ${MOST_COUNT}`),
  };
}

/** One VM is changed at a click, unless a stop would delete it. */
function power(
  label: string,
  action: "start" | "stop" | "restart" | "pause" | "resume",
  whyNot: Action<VirtualMachine>["whyNot"],
): Action<VirtualMachine> {
  function begin(vms: VirtualMachine[]): Order | Question {
    const doomed = action === "stop" ? vms.filter(({ spec }) => spec.deleteOnStop).length : 0;
    if (doomed === 0) return { action };
    const note = `${countText(doomed, "VM is", "VMs are")} set to be deleted on stopping, with all that is on the root disk.`;
    return { note, dangerous: true, order: () => ({ action }) };
  }
  return { label, needs: PATCH, whyNot, begin };
}

function askSnapshot(vms: VirtualMachine[]): Question {
  const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  const vmName = vms[0]?.metadata.name ?? "";
  const naming =
    vms.length === 1
      ? { label: "Name" }
      : { label: "Suffix", hint: `As in ${snapshotName("SUFFIX", vmName, vms.length)}.` };
  const obstacles = vms.flatMap((vm) => can.whyNoMemorySnapshot(vm) ?? []);
  const locked = obstacles.length === vms.length ? `${sentence(obstacles[0] ?? "")}.` : undefined;
  const hint =
    obstacles.length > 0 ? "Of a VM that is stopped or shares a folder, only the disks are saved." : undefined;
  return {
    fields: [
      { path: "name", required: true, format: name, ...naming },
      { path: "memory", label: SAVE_MEMORY, control: "check", locked, hint },
    ],
    first: { name: vms.length === 1 ? `${vmName}-${stamp}` : stamp, memory: locked ? "" : "true" },
    order: ({ name = "", memory }) => ({ action: "snapshot", name: name.trim(), memory: memory === "true" }),
  };
}

function askFork(): Question {
  return {
    note: "Each fork is a new VM with its own copy of what was saved, under the next free name.",
    fields: [{ path: "count", label: "Forks of each", required: true, format: countFrom(1) }],
    first: { count: "1" },
    order: ({ count }) => ({ action: "fork", count: Number(count) }),
  };
}

function askMigration(vms: VirtualMachine[]): Question {
  const hosts = new Set(vms.map(can.hostNameOf));
  const [only] = hosts.size === 1 ? hosts : [];
  const format: Format = {
    ...name,
    objection: (text) => (text.trim() === only ? `must be another than ${only}` : name.objection?.(text)),
  };
  const host: FieldSpec = {
    path: "host",
    label: "To host",
    required: true,
    format,
    blank: "Choose a host",
    hint: only && `${vms.length === 1 ? "It is" : "They are"} on ${only} now.`,
    control: { names: "Host", whyNot: (each) => can.whyNotTarget(each as Host, vms) },
  };
  return {
    note: "The disks move too. A running QEMU guest keeps running, and any other is stopped and started.",
    fields: [host],
    order: ({ host = "" }) => ({ action: "migrate", host: host.trim() }),
  };
}

/** Without `chosen`, it begins with the latest Snapshot. */
function askRollback(vm: VirtualMachine, world: World, chosen?: Snapshot): Question {
  const own = world.list("Snapshot").filter((snapshot) => can.isSnapshotOf(snapshot, vm));
  const choices = sortedBy(own, ({ metadata }) => metadata.creationTimestamp, true).map((snapshot) => {
    const { name: value, creationTimestamp } = snapshot.metadata;
    const age = durationText(Date.now() - Date.parse(creationTimestamp));
    const label = `${value}: ${snapshot.spec.memory ? "disks and memory" : "disks"}, ${age} ago`;
    return { value, label, unusable: can.whyUnready(snapshot) };
  });
  const control = world.knows("Snapshot") ? { choices } : undefined;
  return {
    subject: { kind: "VirtualMachine", objects: [vm] },
    note: "All that it wrote since the Snapshot is lost, on its root disk and on each Volume that the Snapshot holds.",
    dangerous: true,
    fields: [{ path: "snapshot", label: "To Snapshot", required: true, format: name, control }],
    first: { snapshot: chosen?.metadata.name ?? choices.find(({ unusable }) => !unusable)?.value ?? "" },
    order: ({ snapshot = "" }) => ({ action: "rollback", snapshot: snapshot.trim() }),
  };
}

function askClaim([pool]: Pool[]): Question {
  const note = pool?.status?.ready
    ? "One of its Ready VMs becomes yours, and the Pool makes another."
    : "It has no Ready VM now, so a new one is made from its template.";
  return {
    preposition: "a VM from",
    note,
    fields: [{ path: "name", label: "Name", required: true, format: name, hint: "What the VM goes by from now on." }],
    order: ({ name = "" }) => ({ action: "claim", name: name.trim() }),
    onSent: ({ name = "" }) => go(`${listLink("VirtualMachine")}?search=${name.trim()}`),
  };
}

function askSize([pool]: Pool[]): Question {
  return {
    note: "Unclaimed VMs are made or deleted until there are this many. Claimed ones are left alone.",
    fields: [{ path: "size", label: "Size", required: true, format: countFrom(0) }],
    first: { size: `${pool?.spec.size}` },
    order: ({ size }) => ({ action: "resize", size: Number(size) }),
  };
}

function Effects({ of: objects }: { of: KubeObject[] }): VNode {
  const world = useWorld();
  return (
    <ul class="effects">
      {objects.slice(0, MOST_NAMED).map((object) => (
        <li key={object.metadata.uid}>
          {objects.length > 1 && <b>{object.metadata.name}: </b>}
          {effectsOfDeleting(object, objects, world).join(" ")}
        </li>
      ))}
      {objects.length > MOST_NAMED && <li>The others are deleted likewise.</li>}
      <li>This can't be undone.</li>
    </ul>
  );
}

export const DELETE: Action = {
  label: "Delete",
  needs: { verb: "delete" },
  whyNot: whyNoDeletion,
  begin: (objects) => ({ note: <Effects of={objects} />, dangerous: true, order: () => ({ action: "delete" }) }),
};

const MACHINE_ACTIONS: Action<VirtualMachine>[][] = [
  [
    power("Start", "start", can.whyNoStart),
    power("Stop", "stop", can.whyNoStop),
    power("Restart", "restart", can.whyNoRestart),
    { ...power("Pause", "pause", can.whyNoPause), isShown: (vms) => !vms.every(can.isPaused) },
    { ...power("Resume", "resume", can.whyNoResume), isShown: (vms) => vms.some(can.isPaused) },
  ],
  [
    { label: "Snapshot", needs: { verb: "create", kind: "Snapshot" }, whyNot: can.whyNoSnapshot, begin: askSnapshot },
    {
      label: "Roll back",
      needs: PATCH,
      single: true,
      whyNot: can.whyNoRollback,
      begin: ([vm], world) => askRollback(vm as VirtualMachine, world),
    },
    { label: "Fork", needs: CREATE_VM, whyNot: can.whyNoFork, begin: askFork },
    { label: "Migrate", needs: PATCH, whyNot: can.whyNoMigration, begin: askMigration },
  ],
];

const SNAPSHOT_ACTIONS: Action<Snapshot>[] = [
  {
    label: "Roll back",
    needs: { verb: "patch", kind: "VirtualMachine" },
    single: true,
    whyNot: can.whyNoRollbackTo,
    begin([snapshot], world) {
      const vm = world.find("VirtualMachine", snapshot?.metadata.namespace, snapshot?.spec.virtualMachine);
      return askRollback(vm as VirtualMachine, world, snapshot);
    },
  },
  { label: "Fork", needs: CREATE_VM, whyNot: can.whyUnready, begin: askFork },
];

const POOL_ACTIONS: Action<Pool>[] = [
  { label: "Claim", needs: { verb: "patch", kind: "VirtualMachine" }, single: true, begin: askClaim },
  { label: "Resize", needs: PATCH, begin: askSize },
];

/** In groups of buttons. Each must be given only objects of its kind. Every kind has DELETE besides. */
export const ACTIONS: Partial<Record<Subject["kind"], Action[][]>> = {
  VirtualMachine: MACHINE_ACTIONS,
  Snapshot: [SNAPSHOT_ACTIONS],
  Pool: [POOL_ACTIONS],
};
