// VirtualMachine → MicroVM → HostProcess → host. A link that the user may not read shows what the VM knows of it.
import type { VNode } from "preact";
import { hostNamespace, LABELS } from "../../../api/names.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { type Access, KINDS, type KindName, slotOf } from "../../protocol.ts";
import type { Phased } from "../logic/health.ts";
import { Ref, Status } from "../parts/marks.tsx";
import { useKind } from "../state/objects.ts";

export function Chain({ vm }: { vm: VirtualMachine }): VNode {
  const runs = useKind("MicroVM");
  const processes = useKind("HostProcess");
  const hosts = useKind("Host");
  const { microVM, hostName, hostIP, agent, vmm } = vm.status ?? {};
  const namespace = hostName && hostNamespace(hostName);
  const run = microVM ? runs.bySlot.get(slotOf({ namespace, name: microVM })) : undefined;
  const process =
    microVM &&
    processes.items.find(
      ({ metadata }) => metadata.namespace === namespace && metadata.labels?.[LABELS.microVM] === microVM,
    );
  const pid = process ? process.status?.runtime?.pid : undefined;
  const place = hostName ?? agent?.hostName;
  return (
    <ol class="chain" aria-label="Chain">
      <Link kind="VirtualMachine" name={vm.metadata.name} object={vm} />
      <Link
        kind="MicroVM"
        name={microVM}
        object={run}
        access={microVM ? runs.access : undefined}
        note={microVM && [vmm, run?.status?.runtime?.accelerator].filter(Boolean).join(" on ")}
      />
      <Link
        kind="HostProcess"
        name={process ? process.metadata.name : undefined}
        object={process || undefined}
        access={microVM ? processes.access : undefined}
        note={pid ? `pid ${pid}` : undefined}
      />
      <Link
        kind="Host"
        name={place}
        object={place ? hosts.bySlot.get(slotOf({ name: place })) : undefined}
        access={place ? hosts.access : undefined}
        note={hostName ? hostIP : place && "where it last ran"}
      />
    </ol>
  );
}

function Link(props: { kind: KindName; name?: string; object?: Phased; access?: Access; note?: string }): VNode {
  const { kind, name, object, access, note } = props;
  const hidden = access?.state === "forbidden";
  const own = kind === "VirtualMachine";
  return (
    <li class={name || hidden ? undefined : "absent"}>
      <small>{kind}</small>
      <strong>
        {own ? name : <Ref kind={kind} namespace={object?.metadata.namespace} name={name} />}
        {!name && (hidden ? "Not visible" : "None")}
      </strong>
      <div>
        {object && <Status of={object} />}
        {note && <small>{note}</small>}
      </div>
      {hidden && <small>You may not list {KINDS[kind].plural}.</small>}
      {!own && object?.status?.message && <small>{object.status.message}</small>}
    </li>
  );
}
