import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { commonStatus, fixed, objectName, rules, usedBy } from "./fields.ts";
import { egress, linkName } from "./guest.ts";

const IS_RANGE = [
  "isCIDR(self) && cidr(self) == cidr(self).masked() && cidr(self).ip().family() == 4",
  "cidr(self).ip().isGlobalUnicast() && cidr(self).prefixLength() >= 16 && cidr(self).prefixLength() <= 29",
].join(" && ");

const spec = z
  .object({
    cidr: z
      .string()
      .max(18)
      .meta(
        rules({
          rule: IS_RANGE,
          message: "must be an IPv4 range from /16 to /29 with no host bits set, such as 10.77.0.0/24",
        }),
      )
      .optional()
      .describe("Its addresses. The first is the gateway, VMs take the lowest, and hosts the highest."),
    mtu: z
      .int()
      .min(576)
      .max(8950)
      .optional()
      .describe(
        "By default 1450. Packets are fragmented on the way unless the MTU between hosts is at least 110 more.",
      ),
    egress: egress.optional().describe("The most that its guests may connect to outside it. By default internet."),
    bridge: linkName.optional().describe("An existing bridge on the hosts, whose LAN gives out the addresses."),
    namespaces: z.array(objectName).max(1024).optional().describe("The only namespaces whose VMs may start on it."),
  })
  .meta(
    rules(
      { rule: "has(self.cidr) != has(self.bridge)", message: "needs exactly one of cidr and bridge" },
      {
        rule: "has(self.cidr) || !(has(self.mtu) || has(self.egress))",
        message: "mtu and egress go with cidr; an existing bridge's LAN sets its own",
      },
      ...["cidr", "bridge", "mtu"].map((field) => fixed(field, "create a new Network instead")),
    ),
  );

const member = z.object({
  namespace: z.string().describe("For a tenant's kcp workspace, NAMESPACE.ID."),
  name: z.string(),
  uid: z.string(),
  ip: z.string().optional(),
  cluster: z.boolean().optional().describe("It is a Cluster's control plane, and not a VM."),
});
const peer = z.object({
  name: z.string(),
  address: z.string().describe("Where it receives WireGuard's packets."),
  publicKey: z.string().optional().describe("Its WireGuard key."),
  ip: z.string().optional().describe("Its own address on the Network, from which it reaches the guests."),
});

const status = z.object({
  vni: z.int().optional().describe("Its VXLAN network identifier."),
  members: z.array(member).optional().describe("Its VMs. Each keeps its address until it is deleted."),
  hosts: z.array(peer).optional(),
  barred: z
    .array(z.object({ address: z.string(), mac: z.string() }))
    .optional()
    .describe("Old copies of guests on fenced hosts, whose frames the other hosts drop."),
  usedBy,
  ...commonStatus,
});

export type NetworkMember = z.output<typeof member>;
export type NetworkStatus = z.output<typeof status>;
export type Network = Resource<z.output<typeof spec>, NetworkStatus>;

export const schema: Schema = {
  description: "A bridged network that VMs share across hosts.",
  spec,
  status,
  columns: [
    READY,
    { name: "CIDR", jsonPath: ".spec.cidr" },
    { name: "Bridge", jsonPath: ".spec.bridge" },
    { name: "Egress", jsonPath: ".spec.egress" },
    AGE,
    MESSAGE,
  ],
};
