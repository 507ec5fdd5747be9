import type { Mount } from "../../../api/v1alpha1/guest.ts";
import { VMMS } from "../../../vmm/capabilities.ts";
import type { FieldSpec, Form } from "../forms/field.tsx";
import { allowList, type Format, flag, labels, number, ports, recordList, verbatim, words } from "../logic/formats.ts";
import { MountsField } from "./mounts-field.tsx";

const AT_NEXT_START = "A running guest gets a change at its next start.";

export const EGRESS_FIELD: FieldSpec = {
  path: "egress",
  label: "Egress",
  blank: "the default",
  control: { choices: ["internet", "none", "all"] },
};

export const HOST_LABELS_FIELD: FieldSpec = {
  path: "hostSelector",
  label: "Its host's labels",
  blank: "such as disk=ssd",
  format: labels,
};

const mounts: Format = {
  ...recordList,
  objection: (text) =>
    (JSON.parse(text) as Mount[]).every(({ path, folder, volume }) => path && (folder || volume))
      ? undefined
      : "each need a path, and a shared folder or a Volume",
};

const MACHINE: FieldSpec[] = [
  { path: "image", label: "Image", blank: "starter (the default)", control: { names: "MachineImage" }, fixed: true },
  { path: "disk", label: "Disk", blank: "a little more than the image", hint: "It can grow, but not shrink." },
  { path: "cpus", label: "CPUs", blank: "1", format: number },
  {
    path: "maxCpus",
    label: "Maximum CPUs",
    blank: "no more than it starts with",
    format: number,
    hint: "Up to this many, a change needs no restart.",
  },
  { path: "memory", label: "Memory", blank: "what the image recommends", hint: "Such as 512Mi or 2Gi." },
  {
    path: "maxMemory",
    label: "Maximum memory",
    blank: "no more than it starts with",
    hint: "Up to this much, a change needs no restart.",
  },
  { path: "display", label: "Display", control: "check", format: flag, hint: `Adds a screen. ${AT_NEXT_START}` },
];

const ACCESS: FieldSpec[] = [
  {
    path: "user.name",
    label: "User",
    blank: "none besides root",
    holdsParent: true,
    expects: "lower-case letters, digits, dashes and underscores, beginning with a letter",
    hint: "An ordinary user with sudo, whom the terminal logs in as.",
  },
  { path: "user.uid", label: "User's uid", blank: "1000", format: number },
  { path: "credentials", label: "Credentials", control: { names: "Credential", several: true }, format: words },
  { path: "volumes", label: "Volumes", control: { names: "Volume", several: true }, format: words },
  {
    path: "mounts",
    label: "Mounts",
    control: { Own: MountsField },
    format: mounts,
    expects: "a name, or an absolute path with no slash at its end",
    hint: "A VM with a shared folder can't pause, migrate, fork or have its memory saved.",
  },
  {
    path: "userData",
    label: "User data",
    control: "lines",
    format: verbatim,
    blank: "#!/bin/sh",
    hint: "A script or cloud-init data for the first boot. Anyone who can read the VM can read it.",
  },
];

const NETWORK: FieldSpec[] = [
  { path: "network", label: "Network", blank: "a private one", control: { names: "Network" }, fixed: true },
  EGRESS_FIELD,
  {
    path: "allow",
    label: "May also reach",
    blank: "such as pypi.org:443",
    format: allowList,
    hint: "Each is HOST[:PORT].",
  },
  {
    path: "ports",
    label: "Published ports",
    blank: "such as 8080:80",
    format: ports,
    hint: "Each is [ADDRESS:]HOST:GUEST[/udp].",
  },
];

const PLACEMENT: FieldSpec[] = [
  { path: "hostName", label: "Host", blank: "any that fits", control: { names: "Host" }, hint: "A change moves it." },
  HOST_LABELS_FIELD,
  { path: "vmm", label: "VMM", blank: "the default", control: { choices: VMMS }, fixed: true },
  {
    path: "restartPolicy",
    label: "Restart policy",
    blank: "the default, OnFailure",
    control: { choices: ["OnFailure", "Never", "Always"] },
  },
  { path: "idleSeconds", label: "Pause after idle seconds", blank: "it never pauses", format: number },
  {
    path: "ttlSeconds",
    label: "Delete after seconds",
    blank: "it is kept",
    format: number,
    hint: "From its creation.",
  },
  {
    path: "snapshots.everySeconds",
    label: "Seconds between snapshots",
    blank: "none are scheduled",
    format: number,
    holdsParent: true,
  },
  { path: "snapshots.keep", label: "Snapshots to keep", blank: "7", format: number },
];

export const MACHINE_FORM: Form = {
  title: "Create VM",
  groups: { Machine: MACHINE, "Access and data": ACCESS, Network: NETWORK, "Placement and life": PLACEMENT },
};
