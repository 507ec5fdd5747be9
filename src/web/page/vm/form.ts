import { VMMS } from "../../../vmm/capabilities.ts";
import { flag, number, ports, verbatim, words } from "../logic/manifest.ts";
import type { FieldSpec } from "../parts/field.tsx";

export const EGRESS_FIELD: FieldSpec = {
  path: "egress",
  label: "Egress",
  blank: "the default",
  control: { choices: ["internet", "none", "all"] },
};

export const MACHINE_FORM: { title: string; groups: Record<string, FieldSpec[]> } = {
  title: "Create VM",
  groups: {
    Machine: [
      { path: "image", label: "Image", blank: "starter (the default)", control: { names: "MachineImage" } },
      { path: "cpus", label: "CPUs", blank: "1", read: number },
      { path: "memory", label: "Memory", blank: "what the image recommends", hint: "Such as 512Mi or 2Gi." },
      { path: "disk", label: "Disk", blank: "a little more than the image" },
      { path: "display", label: "Display", control: "check", read: flag, hint: "Adds a graphical screen." },
    ],
    "Access and data": [
      { path: "credentials", label: "Credentials", control: { names: "Credential", several: true }, read: words },
      { path: "volumes", label: "Volumes", control: { names: "Volume", several: true }, read: words },
      {
        path: "userData",
        label: "User data",
        control: "lines",
        read: verbatim,
        blank: "#!/bin/sh",
        hint: "A script or cloud-init data for the first boot. Anyone who can read the VM can read it.",
      },
    ],
    Network: [
      { path: "network", label: "Network", blank: "a private one", control: { names: "Network" } },
      EGRESS_FIELD,
      {
        path: "ports",
        label: "Published ports",
        blank: "such as 8080:80",
        read: ports,
        hint: "Each is [ADDRESS:]HOST:GUEST[/udp].",
      },
    ],
    "Placement and life": [
      { path: "hostName", label: "Host", blank: "any", control: { names: "Host" } },
      { path: "vmm", label: "VMM", blank: "the default", control: { choices: VMMS } },
      { path: "restartPolicy", label: "Restart policy", blank: "OnFailure", control: { choices: ["Never", "Always"] } },
      { path: "idleSeconds", label: "Pause after idle seconds", blank: "never", read: number },
      { path: "ttlSeconds", label: "Delete after seconds", blank: "never", read: number },
    ],
  },
};
