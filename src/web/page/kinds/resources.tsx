// What VMs are made from and attached to.

import { imageNamespaces } from "../../../api/image-access.ts";
import type { Credential } from "../../../api/v1alpha1/credential.ts";
import type { MachineImage } from "../../../api/v1alpha1/machine-image.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import type { FieldSpec } from "../forms/field.tsx";
import { ALL_NAMESPACES, namespacesField } from "../forms/namespaces-field.tsx";
import { bytesText } from "../logic/format.ts";
import { type Format, number, verbatim } from "../logic/formats.ts";
import { machinesWhere } from "./machines.tsx";
import { AGE, columnsWith, isBeside, MESSAGE, NAME, refColumn, refs, STATUS, sizeColumn, type View } from "./view.tsx";

export const OPEN_TO: FieldSpec = namespacesField({ absent: ALL_NAMESPACES });

export function openTo({ namespaces }: { namespaces?: string[] }): string {
  if (!namespaces || namespaces.includes("*")) return "all namespaces";
  return namespaces.join(", ") || "no namespace";
}

const publicKeys: Format = {
  ...verbatim,
  objection: (text) =>
    /PRIVATE KEY|PuTTY-User/.test(text) ? "must not hold a private key; give the public one" : undefined,
};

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
        { path: "url", label: "URL", blank: "such as https://…/disk.qcow2", fixed: true },
        { path: "oci", label: "Container image", blank: "such as nginx:stable", fixed: true },
        { path: "path", label: "File on the host", blank: "such as /srv/disk.qcow2", fixed: true },
        {
          path: "fromVirtualMachine",
          label: "A stopped VM's disk",
          blank: "NAMESPACE/NAME",
          expects: "NAMESPACE/NAME, such as default/web",
          fixed: true,
        },
      ],
      Options: [
        {
          path: "sha256",
          label: "SHA-256",
          expects: "64 hexadecimal digits",
          hint: "What the URL's or file's bytes must have.",
          fixed: true,
        },
        { path: "hostName", label: "Import on", blank: "any host", control: { names: "Host" }, fixed: true },
        { path: "recommendedMemory", label: "Recommended memory", blank: "told from its content", fixed: true },
        namespacesField({ absent: "All, or for a VM's disk only its own", hasWildcard: true }),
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
          format: publicKeys,
          hint: "From a .pub or authorized_keys file.",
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
        { path: "size", label: "Size", blank: "such as 10Gi", required: true, hint: "It can grow, but not shrink." },
        {
          path: "driver",
          label: "Driver",
          blank: "the default, local",
          control: { choices: ["local", "longhorn"] },
          fixed: true,
        },
        { path: "replicas", label: "Copies on Longhorn", blank: "Longhorn's own setting", format: number },
        {
          path: "image",
          label: "Image",
          blank: "none, so it is blank",
          control: { names: "MachineImage" },
          fixed: true,
        },
        { path: "hostName", label: "Host", blank: "its first VM's", control: { names: "Host" }, fixed: true },
      ],
    },
  },
};
