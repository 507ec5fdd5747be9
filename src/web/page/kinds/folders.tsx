import type { SharedFolder } from "../../../api/v1alpha1/shared-folder.ts";
import { namespacesField } from "../forms/namespaces-field.tsx";
import { flag } from "../logic/formats.ts";
import { machinesWhere } from "./machines.tsx";
import { openTo } from "./resources.tsx";
import { columnsWith, refColumn, refs, type View } from "./view.tsx";

function offeredTo({ spec }: SharedFolder): string {
  return spec.virtualMachine ? `only VM ${spec.virtualMachine}` : openTo({ namespaces: spec.namespaces ?? [] });
}

function accessOf({ spec }: SharedFolder): string {
  return spec.readOnly ? "read-only" : "writable";
}

export const FOLDERS: View<SharedFolder> = {
  title: "Shared folders",
  icon: "folder",
  purpose: "A SharedFolder is a host's folder that an administrator offers to VMs. They name it under Mounts.",
  columns: columnsWith<SharedFolder>(
    refColumn("Host", "Host", ({ spec }) => spec.hostName, 100),
    { title: "Path", width: 160, fits: true, text: ({ spec }) => spec.path },
    { title: "Access", width: 90, text: accessOf },
  ),
  keywords: (folder) => [offeredTo(folder)],
  facts: (folder) => ({
    Host: refs("Host", folder, folder.spec.hostName),
    Path: <code>{folder.spec.path}</code>,
    Access: accessOf(folder),
    "Open to": offeredTo(folder),
    "Used by": folder.status?.usedBy,
  }),
  related: ({ metadata }) =>
    machinesWhere("VMs that mount it", ({ spec }) => spec.mounts?.some(({ folder }) => folder === metadata.name)),
  form: {
    title: "Share folder",
    first: (namespace) => ({ namespaces: [namespace] }),
    groups: {
      Folder: [
        {
          path: "hostName",
          label: "Host",
          blank: "Choose a host",
          required: true,
          fixed: true,
          control: { names: "Host" },
        },
        {
          path: "path",
          label: "Path",
          blank: "such as /srv/cache",
          required: true,
          fixed: true,
          hint: "On that host. No part of it may be a symbolic link.",
        },
        {
          path: "readOnly",
          label: "Read-only",
          control: "check",
          format: flag,
          fixed: true,
          hint: "No guest may write to it.",
        },
      ],
      "Who may mount it": [
        namespacesField({ absent: "Only the one VM that is named here", hasWildcard: true }),
        {
          path: "virtualMachine",
          label: "One VM",
          blank: "NAMESPACE/NAME",
          expects: "NAMESPACE/NAME, such as default/web",
          fixed: true,
          hint: "The folder is no longer shared once that VM does without it.",
        },
      ],
    },
  },
};
