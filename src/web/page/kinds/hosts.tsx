// Hosts, and what runs in their namespaces.

import type { VNode } from "preact";
import { allocatableBytes } from "../../../api/allocatable.ts";
import { hostOf, LABELS, parentOf } from "../../../api/names.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { HostProcess } from "../../../api/v1alpha1/host-process.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import { LogView } from "../consoles/log.tsx";
import { withdrawal } from "../logic/choices.ts";
import { bytesText, countText } from "../logic/format.ts";
import { flag, lines, number } from "../logic/formats.ts";
import { statusText } from "../logic/health.ts";
import { type HostUse, hostUse } from "../logic/host-use.ts";
import { Age, Meter, Pill, Ref, Status } from "../parts/marks.tsx";
import type { Column } from "../parts/table.tsx";
import { holdingOf, useKind } from "../state/objects.ts";
import { machinesWhere } from "./machines.tsx";
import { AGE, columnsWith, MESSAGE, NAME, Related, refColumn, refs, STATUS, type View } from "./view.tsx";

function usedOn({ metadata }: Host): HostUse {
  return hostUse(holdingOf("VirtualMachine").get().items, metadata.name);
}

function Use({ of: host, what }: { of: Host; what: keyof HostUse }): VNode {
  const { access } = useKind("VirtualMachine");
  const { vms, cpus, memoryBytes } = usedOn(host);
  const cores = host.status?.capacity?.cpus ?? 0;
  const most = host.spec.allocatable?.cpus;
  if (access.state === "forbidden" || (access.state === "live" && access.onlyNamespace)) {
    const capacity = { vms: "", cpus: countText(cores, "core"), memoryBytes: bytesText(allocatableBytes(host)) }[what];
    return <span title="Its use needs the right to list VMs in all namespaces">{capacity}</span>;
  }
  if (what === "vms") return <span>{vms}</span>;
  if (what === "memoryBytes")
    return (
      <Meter
        share={memoryBytes / allocatableBytes(host)}
        label={`${bytesText(memoryBytes)} of ${bytesText(allocatableBytes(host))}`}
      />
    );
  if (most !== undefined) return <Meter share={cpus / most} label={`${cpus} of ${countText(most, "vCPU")}`} />;
  // More virtual CPUs than cores is usual, and no cause for alarm.
  return <Meter share={cpus / cores} label={`${countText(cpus, "vCPU")} on ${countText(cores, "core")}`} tone="busy" />;
}

function measure(title: string, what: keyof HostUse, width: number): Column<Host> {
  return {
    title,
    width,
    numeric: what === "vms",
    order: (host) => usedOn(host)[what],
    cell: (host) => <Use of={host} what={what} />,
  };
}

export const HOST_SUMMARY: Column<Host>[] = [
  NAME,
  {
    ...STATUS,
    width: 200,
    text: (host: Host) => `${statusText(host)} ${withdrawal(host) ?? ""}`,
    cell(host: Host) {
      const state = withdrawal(host);
      return (
        <>
          <Status of={host} /> {state && <Pill tone="idle">{state}</Pill>}
        </>
      );
    },
  },
  measure("VMs", "vms", 64),
  measure("CPUs given out", "cpus", 205),
  measure("Memory given out", "memoryBytes", 215),
];

export const HOSTS: View<Host> = {
  title: "Hosts",
  icon: "host",
  purpose: 'A Host is a machine that runs an agent. Add one with "hearth host token" and "hearth host join".',
  columns: [...HOST_SUMMARY, MESSAGE, AGE],
  keywords: ({ status }) => [status?.address, status?.accelerator, status?.architecture],
  facts: (host) => ({
    "CPUs given out": <Use of={host} what="cpus" />,
    "Memory given out": <Use of={host} what="memoryBytes" />,
    "New VMs": withdrawal(host) ? `none, since it is ${withdrawal(host)?.toLowerCase()}` : "welcome",
    Address: host.status?.address,
    Architecture: host.status?.architecture,
    Accelerator: host.status?.accelerator === "tcg" ? "none, so CPUs are emulated" : host.status?.accelerator,
    VMMs: host.status?.vmms?.join(", "),
    Supervisor: host.status?.supervisor,
  }),
  related: ({ metadata: { name } }) => (
    <>
      {machinesWhere("Virtual machines", ({ status }) => (status?.hostName ?? status?.agent?.hostName) === name)}
      <Related
        title="Host processes"
        kind="HostProcess"
        columns={PROCESSES.columns}
        where={(each) => hostOf(each) === name}
      />
    </>
  ),
  form: {
    groups: {
      Maintenance: [
        { path: "unschedulable", label: "Cordoned", control: "check", format: flag, hint: "Keeps new runs off it." },
        { path: "drain", label: "Drained", control: "check", format: flag, hint: "Also moves or stops its guests." },
      ],
      "What its VMs may have in all": [
        { path: "allocatable.cpus", label: "CPUs", blank: "32 for each core", format: number },
        { path: "allocatable.memory", label: "Memory", blank: "all that the host can spare" },
      ],
    },
  },
};

export const PROCESSES: View<HostProcess> = {
  title: "Host processes",
  icon: "process",
  purpose: "A HostProcess is one supervised process. Apply one in a host's namespace, such as host-local.",
  columns: columnsWith<HostProcess>(
    refColumn("Host", "Host", hostOf),
    { title: "PID", width: 90, numeric: true, text: ({ status }) => status?.runtime?.pid },
    { title: "Restarts", width: 92, numeric: true, text: ({ status }) => status?.restarts },
  ),
  keywords: ({ spec }) => [spec.exec, spec.description, spec.unit],
  facts(process) {
    const { metadata, spec, status } = process;
    return {
      Description: spec.description,
      Host: refs("Host", process, hostOf(process)),
      MicroVM: refs("MicroVM", process, metadata.labels?.[LABELS.microVM]),
      Program: spec.exec ?? spec.asset?.url,
      User: spec.user,
      Unit: status?.runtime?.unit ?? spec.unit,
      PID: status?.runtime?.pid,
      Placement: spec.placement,
      "Restart policy": spec.restartPolicy,
      Restarts: status?.restarts,
      "Exit code": status?.exitCode,
      "Lost because": status?.lostReason,
    };
  },
  tabs: { Log: (process) => <LogView path="/api/process-log" of={process} source={process.metadata.uid} /> },
  form: {
    groups: {
      Process: [
        { path: "description", label: "Description" },
        { path: "exec", label: "Program" },
        { path: "args", label: "Arguments", control: "lines", format: lines, hint: "One on each line." },
        { path: "workDir", label: "Working folder", blank: "a private one" },
        { path: "user", label: "User", blank: "the agent's own" },
        { path: "limits.memoryMax", label: "Memory limit", blank: "2Gi" },
      ],
      Restarts: [
        { path: "restartPolicy", label: "Restart policy", control: { choices: ["Never", "OnFailure", "Always"] } },
        { path: "restartKey", label: "Restart key", hint: "Change it to restart the process with these settings." },
      ],
    },
  },
};

export const RUNS: View<MicroVM> = {
  title: "MicroVMs",
  icon: "machine",
  purpose: "A MicroVM is one run of a VM's guest on one host. hearth makes one at each start.",
  columns: columnsWith<MicroVM>(refColumn("Host", "Host", hostOf), {
    title: "VMM",
    width: 110,
    text: ({ spec }) => spec.vmm,
  }),
  facts(run) {
    const { spec, status } = run;
    const vm = parentOf(run)?.key;
    return {
      VM: vm && <Ref kind="VirtualMachine" namespace={vm.namespace} name={vm.name} />,
      Host: refs("Host", run, hostOf(run)),
      VMM: spec.vmm,
      Accelerator: status?.runtime?.accelerator,
      CPUs: spec.cpus,
      Memory: bytesText(spec.memoryBytes),
      PID: status?.runtime?.pid,
      Booted: status?.bootedAt && <Age of={status.bootedAt} ago />,
      Transfer: status?.transfer?.stage,
      "Lost because": status?.lostReason,
    };
  },
};
