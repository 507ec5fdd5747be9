// The buttons that act on one object or a selection, and the dialogs that they open.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { isDeleting, type KubeObject } from "../../../api/meta.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { messageOf } from "../../../system/errors.ts";
import { DELETED, type KindName, type Order, snapshotName, type TaskRequest } from "../../protocol.ts";
import { capitalised, countText } from "../logic/format.ts";
import { call } from "../state/server.ts";
import { Dialog, dialog } from "./dialog.tsx";
import { Field, type FieldSpec, NAME_PATTERN } from "./field.tsx";
import { Failure } from "./notice.tsx";

interface Subject {
  kind: TaskRequest["kind"];
  objects: KubeObject[];
}

const MOST_NAMED = 8;
const LOST_WITH: Record<Subject["kind"], string> = {
  VirtualMachine: "The root disk goes too, with all that is on it. Attached Volumes and Snapshots stay.",
  Pool: "Its unclaimed VMs go too. Those that were claimed stay.",
  Volume: "All the data goes too. A Volume that is in use goes once its VM lets go.",
  Snapshot: "The saved disk and memory go too.",
  Cluster: "The workers are released, and all objects of the tenant are lost.",
  MachineImage: "No new VM can start from it.",
  Credential: "A VM that names it can't start until it is added again.",
  Network: "It goes once no VM is on it.",
};

export function hasActions(kind: KindName): kind is Subject["kind"] {
  return DELETED.some((each) => each === kind);
}

function send({ kind, objects }: Subject, order: Order): Promise<unknown> {
  const targets = objects.map(({ metadata: { namespace, name, uid } }) => ({ namespace, name, uid }));
  return call("POST", "/api/tasks", { ...order, kind, targets });
}

export function Actions(subject: Subject): VNode {
  const vms = subject.kind === "VirtualMachine" ? (subject.objects as VirtualMachine[]) : [];
  const resting = ({ spec, status }: VirtualMachine): boolean =>
    spec.action === "stop" || status?.phase === "Stopped" || status?.phase === "Error";

  /** One VM is changed at a click, unless a stop would delete it. */
  function change(action: "start" | "stop" | "restart" | "pause" | "resume"): void {
    const doomed = action === "stop" ? vms.filter(({ spec }) => spec.deleteOnStop).length : 0;
    const woken = action === "restart" ? vms.filter(resting).length : 0;
    const note =
      (doomed > 0 && `${countText(doomed, "VM has", "VMs have")} deleteOnStop, and will be deleted.`) ||
      (woken > 0 && `${countText(woken, "VM is", "VMs are")} stopped, and will be started.`) ||
      undefined;
    if (vms.length > 1 || doomed > 0) dialog.set(<Ask subject={subject} order={() => ({ action })} note={note} />);
    else send(subject, { action }).catch((error) => dialog.set(notSent(error)));
  }

  const gone = subject.objects.every(isDeleting);
  const button = (label: string, onClick: () => void, useless = false): VNode => (
    <button
      type="button"
      class={label === "Delete" ? "danger" : undefined}
      disabled={gone || useless}
      onClick={onClick}
    >
      {label}
    </button>
  );
  const ask = (props: Omit<AskProps, "subject">) => (): void => dialog.set(<Ask subject={subject} {...props} />);
  return (
    <>
      {vms.length > 0 && (
        <span class="joined">
          {button("Start", () => change("start"), !vms.some(resting))}
          {button(
            "Stop",
            () => change("stop"),
            vms.every(({ spec }) => spec.action === "stop"),
          )}
          {button("Restart", () => change("restart"), vms.every(resting))}
          {vms.every(({ status }) => status?.phase === "Paused")
            ? button("Resume", () => change("resume"))
            : button("Pause", () => change("pause"), vms.every(resting))}
        </span>
      )}
      {vms.length > 0 && (
        <span class="joined">
          {button("Snapshot", () => ask(snapshot(vms))())}
          {button("Fork", ask(FORK), vms.every(resting))}
          {button("Migrate", () => ask(migrate(vms))())}
        </span>
      )}
      {subject.kind === "Snapshot" && button("Fork", ask(FORK))}
      {button(
        "Delete",
        ask({ order: () => ({ action: "delete" }), note: `${LOST_WITH[subject.kind]} This can't be undone.` }),
      )}
    </>
  );
}

function notSent(error: unknown): VNode {
  return (
    <Dialog title="Nothing was done">
      <Failure message={messageOf(error)} />
    </Dialog>
  );
}

interface AskProps {
  subject: Subject;
  note?: string;
  fields?: FieldSpec[];
  first?: Record<string, string>;
  order(answers: Record<string, string>): Order;
}

const FORK: Omit<AskProps, "subject"> = {
  note: "Each fork is a new VM that goes on from the same disk and memory, under the next free name.",
  fields: [
    { path: "count", label: "Forks of each", required: true, pattern: "[1-9][0-9]{0,2}|1000", hint: "From 1 to 1000." },
  ],
  first: { count: "1" },
  order: ({ count }) => ({ action: "fork", count: Number(count) }),
};

function migrate(vms: VirtualMachine[]): Omit<AskProps, "subject"> {
  const hosts = new Set(vms.map(({ status }) => status?.hostName));
  const [only] = hosts.size === 1 ? hosts : [];
  const hint = only && `${vms.length === 1 ? "It is" : "They are"} on ${only} now.`;
  return {
    note: "The disks move too. A running QEMU guest keeps running, and any other is stopped and started.",
    fields: [
      { path: "host", label: "To host", required: true, blank: "Choose a host", hint, control: { names: "Host" } },
    ],
    order: ({ host = "" }) => ({ action: "migrate", host: host.trim() }),
  };
}

function snapshot(vms: VirtualMachine[]): Omit<AskProps, "subject"> {
  const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  const name = vms[0]?.metadata.name ?? "";
  const naming =
    vms.length === 1
      ? { label: "Name" }
      : { label: "Suffix", hint: `As in ${snapshotName("SUFFIX", name, vms.length)}.` };
  return {
    fields: [
      { path: "name", required: true, pattern: NAME_PATTERN, ...naming },
      { path: "memory", label: "Save the memory too", control: "check", hint: "A stopped VM has only its disk." },
    ],
    first: { name: vms.length === 1 ? `${name}-${stamp}` : stamp, memory: "true" },
    order: ({ name = "", memory }) => ({ action: "snapshot", name, memory: memory === "true" }),
  };
}

function Ask({ subject, note, fields = [], first = {}, order }: AskProps): VNode {
  const [answers, setAnswers] = useState(first);
  const { kind, objects } = subject;
  const label = capitalised(order(answers).action);
  const names = objects
    .slice(0, MOST_NAMED)
    .map(({ metadata }) => [metadata.namespace, metadata.name].filter(Boolean).join("/"));
  const what = objects.length === 1 ? objects[0]?.metadata.name : countText(objects.length, kind);
  const confirm = { label, dangerous: label === "Delete", submit: () => send(subject, order(answers)) };
  return (
    <Dialog title={`${label} ${what}?`} confirm={confirm}>
      <p class="names">
        {names.join(", ")}
        {objects.length > MOST_NAMED && ` and ${countText(objects.length - MOST_NAMED, "other")}`}
      </p>
      {note && <p>{note}</p>}
      {fields.map((field) => (
        <Field
          key={field.path}
          field={field}
          value={answers[field.path] ?? ""}
          onChange={(value) => setAnswers((before) => ({ ...before, [field.path]: value }))}
        />
      ))}
    </Dialog>
  );
}
