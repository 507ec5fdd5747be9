import { LABELS } from "../../../api/names.ts";
import type { Pool } from "../../../api/v1alpha1/pool.ts";
import { number } from "../logic/manifest.ts";
import { EGRESS_FIELD } from "../vm/form.ts";
import { machinesWhere } from "./machines.tsx";
import type { View } from "./view.tsx";
import { columnsWith, isBeside, refs } from "./view.tsx";

export const POOLS: View<Pool> = {
  title: "Pools",
  icon: "pool",
  purpose: 'A Pool keeps VMs Ready, so that "hearth run NAME --pool POOL" gets one at once.',
  columns: columnsWith<Pool>(
    { title: "Size", width: 68, numeric: true, text: ({ spec }) => spec.size },
    { title: "Available", width: 100, numeric: true, text: ({ status }) => status?.ready },
    {
      title: "Made from",
      width: 150,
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
      Pool: [{ path: "size", label: "Size", blank: "1", read: number }],
      "Its VMs": [
        {
          path: "template.spec.fromSnapshot",
          label: "Snapshot",
          blank: "none, so they boot",
          control: { names: "Snapshot" },
        },
        {
          path: "template.spec.image",
          label: "Image",
          blank: "starter (the default)",
          control: { names: "MachineImage" },
        },
        { path: "template.spec.memory", label: "Memory", blank: "what the image recommends" },
        { ...EGRESS_FIELD, path: "template.spec.egress" },
      ],
    },
  },
};
