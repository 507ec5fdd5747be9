// What VMs are made from and attached to.

import { imageNamespaces } from "../../../api/image-access.ts";
import type { Credential } from "../../../api/v1alpha1/credential.ts";
import type { MachineImage } from "../../../api/v1alpha1/machine-image.ts";
import type { Network } from "../../../api/v1alpha1/network.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { bytesText } from "../logic/format.ts";
import { number, verbatim, words } from "../logic/manifest.ts";
import type { FieldSpec } from "../parts/field.tsx";
import { EGRESS_FIELD } from "../vm/form.ts";
import { machinesWhere } from "./machines.tsx";
import { AGE, columnsWith, isBeside, MESSAGE, NAME, refColumn, refs, STATUS, sizeColumn, type View } from "./view.tsx";

const OPEN_TO: FieldSpec = { path: "namespaces", label: "Open to namespaces", blank: "all", read: words };

export function openTo({ namespaces }: { namespaces?: string[] }): string {
  return namespaces?.join(", ") ?? "all namespaces";
}

function sourceOf({ spec }: MachineImage): string {
  if (spec.fromVolume) return `Volume ${spec.fromVolume}`;
  return spec.url ?? spec.path ?? spec.oci ?? (spec.fromVirtualMachine ? `VM ${spec.fromVirtualMachine}` : "built in");
}

function sizeOf({ status }: MachineImage): string | undefined {
  return status?.content && bytesText(status.content.sizeBytes);
}

export const IMAGES: View<MachineImage> = {
  title: "Images",
  icon: "image",
  purpose: "An image is a root disk for VMs to start from: a cloud image, a container image or a copy of a VM's.",
  columns: [
    NAME,
    { ...STATUS, width: 130 },
    { title: "Source", text: sourceOf },
    { title: "Boot", width: 70, text: ({ status }) => status?.content?.boot },
    { title: "Size", width: 96, numeric: true, text: sizeOf, order: ({ status }) => status?.content?.sizeBytes },
    { ...MESSAGE, title: "Progress", width: 280 },
    AGE,
  ],
  facts: (image) => ({
    Source: sourceOf(image),
    Size: sizeOf(image),
    Format: image.status?.content?.format,
    Boot: image.status?.content?.boot,
    Architecture: image.status?.content?.architecture,
    "Recommended memory": image.status?.content?.recommendedMemory,
    "SHA-256": image.status?.content?.sha256,
    "Imported on": refs("Host", image, image.status?.hostName),
    "Open to": openTo({ namespaces: imageNamespaces(image.spec) }),
  }),
  related: ({ metadata }) => machinesWhere("VMs that began with it", ({ spec }) => spec.image === metadata.name),
  form: {
    title: "Import image",
    groups: {
      "Source: give one": [
        { path: "url", label: "URL", blank: "https://…/disk.qcow2" },
        { path: "oci", label: "Container image", blank: "nginx:stable" },
        { path: "path", label: "File on the host", blank: "/srv/disk.qcow2" },
        { path: "fromVirtualMachine", label: "A stopped VM's disk", blank: "NAMESPACE/NAME" },
      ],
      Options: [
        { path: "sha256", label: "SHA-256", hint: "What the URL's or file's bytes must have." },
        { path: "hostName", label: "Import on", blank: "any host", control: { names: "Host" } },
        { path: "recommendedMemory", label: "Recommended memory", blank: "told from its content" },
        OPEN_TO,
      ],
    },
  },
};

export const CREDENTIALS: View<Credential> = {
  title: "Credentials",
  icon: "key",
  purpose: "A Credential holds SSH public keys, which may log in to the VMs that name it.",
  columns: columnsWith<Credential>({
    title: "Fingerprint",
    width: 430,
    text: ({ status }) => status?.fingerprints?.join(" "),
  }),
  facts: ({ spec, status }) => ({
    Fingerprints: status?.fingerprints?.join("\n"),
    "Public keys": <code>{spec.publicKey}</code>,
  }),
  related: (credential) =>
    machinesWhere(
      "VMs that name it",
      (vm) => isBeside(vm, credential) && vm.spec.credentials?.includes(credential.metadata.name),
    ),
  form: {
    title: "Add credential",
    groups: {
      Keys: [
        {
          path: "publicKey",
          label: "Public keys",
          blank: "ssh-ed25519 AAAA… me@laptop",
          required: true,
          control: "lines",
          read: verbatim,
          hint: "From a .pub or authorized_keys file.",
          objection: (text) =>
            /PRIVATE KEY|PuTTY-User/.test(text) ? "This is a private key; give the public one." : undefined,
        },
      ],
    },
  },
};

export const VOLUMES: View<Volume> = {
  title: "Volumes",
  icon: "volume",
  purpose: "A Volume is a disk. Each VM owns one as its root, and others can be attached to it.",
  columns: columnsWith<Volume>(
    sizeColumn("Size", ({ spec }) => spec.size),
    { title: "Driver", width: 104, text: ({ spec }) => spec.driver },
    refColumn("Host", "Host", ({ status }) => status?.hostName, 100),
    refColumn("Used by", "VirtualMachine", ({ status }) => status?.holder ?? status?.namedBy?.[0], 130),
  ),
  facts: (volume) => ({
    Size: volume.spec.size,
    Driver: volume.spec.driver,
    Replicas: volume.spec.replicas,
    Format: volume.spec.format,
    Host: refs("Host", volume, volume.status?.hostName),
    "Used by": refs("VirtualMachine", volume, ...(volume.status?.namedBy ?? [volume.status?.holder])),
    Image: refs("MachineImage", volume, volume.spec.image),
    Snapshot: refs("Snapshot", volume, volume.spec.snapshot),
  }),
  form: {
    title: "Create volume",
    groups: {
      Disk: [
        { path: "size", label: "Size", blank: "such as 10Gi", required: true },
        { path: "driver", label: "Driver", blank: "local", control: { choices: ["longhorn"] } },
        { path: "image", label: "Image", blank: "none, so it is blank", control: { names: "MachineImage" } },
        { path: "hostName", label: "Host", blank: "its first VM's", control: { names: "Host" } },
      ],
    },
  },
};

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
    Addresses: network.spec.cidr,
    Bridge: network.spec.bridge,
    MTU: network.spec.mtu,
    Egress: network.spec.egress,
    VNI: network.status?.vni,
    Hosts: refs("Host", network, ...(network.status?.hosts ?? []).map(({ name }) => name)),
    "Open to": openTo(network.spec),
  }),
  related: ({ metadata }) => machinesWhere("VMs on it", ({ spec }) => spec.network === metadata.name),
  form: {
    title: "Create network",
    groups: {
      "Addresses: give one": [
        { path: "cidr", label: "Range", blank: "such as 10.77.0.0/24" },
        { path: "bridge", label: "An existing bridge", blank: "such as br0" },
      ],
      Options: [EGRESS_FIELD, { path: "mtu", label: "MTU", blank: "1450", read: number }, OPEN_TO],
    },
  },
};
