// VirtualMachines, and the records of their snapshots and migrations.

import type { VNode } from "preact";
import { formatAllowEntry } from "../../../api/allow-list.ts";
import { attachedVolumes } from "../../../api/attached-volumes.ts";
import { LABELS } from "../../../api/names.ts";
import type { Migration } from "../../../api/v1alpha1/migration.ts";
import type { Snapshot } from "../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { formatBytes } from "../../../system/quantity.ts";
import { runKey } from "../../protocol.ts";
import { LogView } from "../consoles/log.tsx";
import { OnDemand } from "../consoles/on-demand.tsx";
import { bytesText, intervalText } from "../logic/format.ts";
import { Age, Ref } from "../parts/marks.tsx";
import { Chain } from "../vm/chain.tsx";
import { GuestFiles } from "../vm/files.tsx";
import { MACHINE_FORM } from "../vm/form.ts";
import { UsagePlots } from "../vm/usage.tsx";
import { columnsWith, isBeside, Related, refColumn, refs, sizeColumn, type View } from "./view.tsx";

export const SNAPSHOTS: View<Snapshot> = {
  title: "Snapshots",
  icon: "snapshot",
  purpose: "A Snapshot is a VM's disks and memory at one instant, to fork or roll back to. Take one on a VM's page.",
  columns: columnsWith<Snapshot>(
    refColumn("VM", "VirtualMachine", ({ spec }) => spec.virtualMachine, 150),
    { title: "Holds", width: 150, text: ({ spec }) => (spec.memory ? "disk and memory" : "disk") },
    refColumn("Host", "Host", ({ status }) => status?.source?.hostName),
  ),
  facts: (snapshot) => ({
    VM: refs("VirtualMachine", snapshot, snapshot.spec.virtualMachine),
    Host: refs("Host", snapshot, snapshot.status?.source?.hostName),
    Image: refs("MachineImage", snapshot, snapshot.status?.source?.image),
    Disk: snapshot.status?.content && bytesText(snapshot.status.content.sizeBytes),
    Volumes: snapshot.status?.source?.volumes?.map(({ name }) => name).join("\n"),
    Memory: snapshot.status?.source?.machine && bytesText(snapshot.status.source.machine.memoryBytes),
  }),
  related: (snapshot) =>
    machinesWhere("Forks", (vm) => isBeside(vm, snapshot) && vm.spec.fromSnapshot === snapshot.metadata.name),
};

export const MIGRATIONS: View<Migration> = {
  title: "Migrations",
  icon: "move",
  purpose: "A Migration records one move of a VM between hosts. Begin one on a VM's page.",
  columns: columnsWith<Migration>(
    refColumn("VM", "VirtualMachine", ({ spec }) => spec.virtualMachine, 150),
    refColumn("From", "Host", ({ spec }) => spec.from),
    refColumn("To", "Host", ({ spec }) => spec.to),
  ),
  facts: (migration) => ({
    VM: refs("VirtualMachine", migration, migration.spec.virtualMachine),
    From: refs("Host", migration, migration.spec.from),
    To: refs("Host", migration, migration.spec.to),
    Way: migration.spec.live ? "live" : "by a stop and a start",
    Cause: migration.spec.cause,
    Ended: migration.status?.endedAt && <Age of={migration.status.endedAt} ago />,
  }),
};

function withMaximum(now: string | number | undefined, most: string | number | undefined): string | undefined {
  return [now, most && `up to ${most} while it runs`].filter(Boolean).join(", ") || undefined;
}

function mountsOf({ metadata, spec }: VirtualMachine): VNode[] | undefined {
  return spec.mounts?.map(({ path, folder, volume, readOnly }) => (
    <div key={path}>
      <code>{path}</code> from {folder ? "folder " : "Volume "}
      <Ref kind={folder ? "SharedFolder" : "Volume"} namespace={metadata.namespace} name={folder ?? volume} />
      {readOnly && ", read-only"}
    </div>
  ));
}

function exitText(code: number | undefined): VNode | undefined {
  if (code === undefined) return undefined;
  return (
    <span class={code === 0 ? undefined : "fault"}>
      {code === 0 ? "passed" : "failed"}, with exit status {code}
    </span>
  );
}

export const MACHINES: View<VirtualMachine> = {
  title: "Virtual machines",
  icon: "machine",
  purpose: "A VM keeps its identity and disks from run to run. With only a name, it boots the small starter image.",
  columns: columnsWith<VirtualMachine>(
    refColumn("Image", "MachineImage", ({ spec }) => spec.image, 110),
    { title: "CPUs", width: 68, numeric: true, text: ({ spec }) => spec.cpus },
    sizeColumn("Memory", ({ spec, status }) => status?.memory ?? spec.memory),
    refColumn("Host", "Host", ({ status }) => status?.hostName, 100),
  ),
  keywords: ({ metadata, spec, status }) => [
    metadata.labels?.[LABELS.name],
    status?.ip,
    status?.mac,
    status?.id,
    spec.network,
  ],
  facts(vm) {
    const { spec, status = {} } = vm;
    return {
      Image: refs("MachineImage", vm, spec.image),
      Snapshot: refs("Snapshot", vm, spec.fromSnapshot),
      CPUs: withMaximum(spec.cpus, spec.maxCpus),
      Memory: withMaximum(status.memory ?? spec.memory, spec.maxMemory),
      Disk: status.diskBytes ? formatBytes(status.diskBytes) : spec.disk,
      Volumes: refs("Volume", vm, status.rootVolume?.name, ...attachedVolumes(vm)),
      Mounts: mountsOf(vm),
      User: spec.user && `${spec.user.name}, uid ${spec.user.uid}`,
      "User data": exitText(status.exitCodes?.userData),
      Entrypoint: exitText(status.exitCodes?.entrypoint),
      Network: refs("Network", vm, spec.network) ?? "its own",
      Egress: spec.egress,
      "May also reach": spec.allow?.flatMap(formatAllowEntry).join("\n"),
      "Pauses when idle for": spec.idleSeconds && `${spec.idleSeconds} s`,
      "Claimed as": vm.metadata.labels?.[LABELS.name],
      Address: status.ip,
      MAC: status.mac,
      Ports: status.ports?.map((port) => `${port.address}:${port.host} → ${port.guest}/${port.protocol}`).join("\n"),
      Credentials: refs("Credential", vm, ...(spec.credentials ?? [])),
      VMM: status.vmm ?? spec.vmm,
      "Pinned to": refs("Host", vm, spec.hostName),
      "Restart policy": spec.restartPolicy,
      "Time to live": spec.ttlSeconds && `${spec.ttlSeconds} s`,
      "Snapshots every":
        spec.snapshots && `${intervalText(spec.snapshots.everySeconds)}, keeping ${spec.snapshots.keep}`,
      "Last rollback":
        status.rollback &&
        `to ${status.rollback.snapshot}: ${status.rollback.message ?? status.rollback.phase.toLowerCase()}`,
      Runs: status.runs,
    };
  },
  lead: (vm) => (
    <>
      <Chain vm={vm} />
      <UsagePlots vm={vm} />
    </>
  ),
  related(vm) {
    const isOwn = (record: Snapshot | Migration): boolean =>
      isBeside(record, vm) && record.spec.virtualMachine === vm.metadata.name;
    return (
      <>
        <Related title="Snapshots" kind="Snapshot" columns={SNAPSHOTS.columns} where={isOwn} />
        <Related title="Migrations" kind="Migration" columns={MIGRATIONS.columns} where={isOwn} />
      </>
    );
  },
  tabs: {
    Console: (vm) => <OnDemand key="serial" part="serial" vm={vm} />,
    Screen: (vm) => <OnDemand key="screen" part="screen" vm={vm} />,
    Log: (vm) => (
      <LogView
        path="/api/vm-log"
        of={vm}
        source={vm.status?.agent && `${runKey(vm)} ${vm.status.phase}`}
        absent="It has no log until it is placed on a host"
      />
    ),
    Terminal: (vm) => <OnDemand key="terminal" part="terminal" vm={vm} />,
    Files: (vm) => <GuestFiles vm={vm} />,
  },
  form: MACHINE_FORM,
};

export function machinesWhere(title: string, where: (vm: VirtualMachine) => unknown): VNode {
  return <Related title={title} kind="VirtualMachine" columns={MACHINES.columns} where={where} none="There are none" />;
}
