import { LABELS } from "../../../api/names.ts";
import type { Pool } from "../../../api/v1alpha1/pool.ts";
import { number } from "../logic/formats.ts";
import { MACHINE_FORM } from "../vm/form.ts";
import { machinesWhere } from "./machines.tsx";
import type { View } from "./view.tsx";
import { columnsWith, isBeside, refs } from "./view.tsx";

/** A VM's own fields. In a template, any of them may change. */
const TEMPLATE_GROUPS = Object.entries(MACHINE_FORM.groups).map(([title, fields]) => [
  `Its VMs: ${title.toLowerCase()}`,
  fields.map((field) => ({ ...field, path: `template.spec.${field.path}`, fixed: false })),
]);

export const POOLS: View<Pool> = {
  title: "Pools",
  icon: "pool",
  purpose: "A Pool keeps VMs Ready, so that a claim gets one at once.",
  columns: columnsWith<Pool>(
    { title: "Size", width: 68, numeric: true, text: ({ spec }) => spec.size },
    { title: "Available", width: 100, numeric: true, text: ({ status }) => status?.ready },
    {
      title: "Made from",
      width: 150,
      fits: true,
      text: ({ spec: { template } }) => template.spec.fromSnapshot ?? template.spec.image,
    },
  ),
  facts(pool) {
    const { spec } = pool.spec.template;
    return {
      Size: pool.spec.size,
      Available: pool.status?.ready,
      Starting: pool.status?.starting,
      Snapshot: refs("Snapshot", pool, spec.fromSnapshot),
      Image: spec.fromSnapshot ? undefined : refs("MachineImage", pool, spec.image),
      Egress: spec.egress,
    };
  },
  related: (pool) =>
    machinesWhere(
      "Unclaimed VMs",
      (vm) => isBeside(vm, pool) && vm.metadata.labels?.[LABELS.pool] === pool.metadata.name,
    ),
  form: {
    title: "Create pool",
    groups: {
      Pool: [
        { path: "size", label: "Size", blank: "1", format: number, hint: "A change below replaces its unclaimed VMs." },
        {
          path: "template.spec.fromSnapshot",
          label: "Snapshot",
          blank: "none, so they boot",
          control: { names: "Snapshot" },
        },
      ],
      ...Object.fromEntries(TEMPLATE_GROUPS),
    },
  },
};
