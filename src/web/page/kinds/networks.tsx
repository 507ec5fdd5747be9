import type { VNode } from "preact";
import { gatewayOf, parseRange } from "../../../api/addresses.ts";
import type { Network } from "../../../api/v1alpha1/network.ts";
import type { KindName } from "../../protocol.ts";
import { number } from "../logic/formats.ts";
import { Card } from "../parts/layout.tsx";
import { Ref } from "../parts/marks.tsx";
import { Notice } from "../parts/notice.tsx";
import { type Column, type Row, Table } from "../parts/table.tsx";
import { EGRESS_FIELD } from "../vm/form.ts";
import { machinesWhere } from "./machines.tsx";
import { OPEN_TO, openTo } from "./resources.tsx";
import { columnsWith, refs, type View } from "./view.tsx";

/** The range's own address, its gateway and its broadcast address. */
const RESERVED_ADDRESSES = 3;

interface Lease extends Row {
  kind: KindName;
  namespace?: string;
  ip?: string;
}

const LEASE_COLUMNS: Column<Lease>[] = [
  { title: "Address", width: 160, text: ({ ip }) => ip, cell: ({ ip }) => ip ?? <span class="muted">none yet</span> },
  { title: "Kind", width: 140, text: ({ kind }) => kind },
  { title: "Namespace", width: 140, fits: true, text: ({ namespace }) => namespace },
  {
    title: "Name",
    text: ({ metadata }) => metadata.name,
    cell: ({ kind, namespace, metadata }) => <Ref kind={kind} namespace={namespace} name={metadata.name} />,
  },
];

function leasesOf({ status }: Network): Lease[] {
  const members = (status?.members ?? []).map(
    ({ uid, name, namespace, ip, cluster }): Lease => ({
      metadata: { uid, name },
      kind: cluster ? "Cluster" : "VirtualMachine",
      namespace,
      ip,
    }),
  );
  const hosts = (status?.hosts ?? []).map(
    ({ name, ip }): Lease => ({ metadata: { uid: name, name }, kind: "Host", ip }),
  );
  return [...members, ...hosts];
}

function Addresses({ of: network }: { of: Network }): VNode {
  const { cidr } = network.spec;
  const leases = leasesOf(network);
  const free = cidr && parseRange(cidr).size - RESERVED_ADDRESSES - leases.filter(({ ip }) => ip).length;
  const none = cidr ? "None has been given out" : "The bridge's LAN gives them out";
  return (
    <Card title="Addresses" aside={cidr && <small>{free?.toLocaleString("en")} free</small>}>
      {cidr && leases.length > 0 ? (
        <Table label="Addresses" columns={LEASE_COLUMNS} rows={leases} />
      ) : (
        <Notice title={none} />
      )}
    </Card>
  );
}

export const NETWORKS: View<Network> = {
  title: "Networks",
  icon: "network",
  purpose: "A Network joins VMs across hosts. A VM that names none has a private one.",
  columns: columnsWith<Network>(
    { title: "Addresses", width: 150, text: ({ spec }) => spec.cidr ?? `bridge ${spec.bridge}` },
    { title: "Egress", width: 96, text: ({ spec }) => spec.cidr && (spec.egress ?? "internet") },
    { title: "Members", width: 100, numeric: true, text: ({ status }) => status?.members?.length ?? 0 },
  ),
  facts: (network) => ({
    Range: network.spec.cidr,
    Gateway: network.spec.cidr && gatewayOf(parseRange(network.spec.cidr)),
    Bridge: network.spec.bridge,
    MTU: network.spec.mtu,
    Egress: network.spec.egress,
    VNI: network.status?.vni,
    Hosts: refs("Host", network, ...(network.status?.hosts ?? []).map(({ name }) => name)),
    "Open to": openTo(network.spec),
  }),
  related: (network) => (
    <>
      <Addresses of={network} />
      {machinesWhere("VMs on it", ({ spec }) => spec.network === network.metadata.name)}
    </>
  ),
  form: {
    title: "Create network",
    groups: {
      "Addresses: give one": [
        { path: "cidr", label: "Range", blank: "such as 10.77.0.0/24", fixed: true },
        {
          path: "bridge",
          label: "An existing bridge",
          blank: "such as br0",
          expects: "the name of a link",
          fixed: true,
        },
      ],
      Options: [EGRESS_FIELD, { path: "mtu", label: "MTU", blank: "1450", format: number, fixed: true }, OPEN_TO],
    },
  },
};
