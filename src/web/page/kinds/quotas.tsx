import type { VNode } from "preact";
import type { ResourceQuota } from "../../../api/kinds.ts";
import { formatAmount, limitsOf, type Measure } from "../../../api/quota.ts";
import { labelTexts } from "../logic/format.ts";
import { quotaUse } from "../logic/quota-use.ts";
import { Meter } from "../parts/marks.tsx";
import type { Column } from "../parts/table.tsx";
import { useWorld } from "../state/objects.ts";
import { AGE, NAME, type View } from "./view.tsx";

const TITLES: Record<Measure, string> = { cpu: "CPUs", memory: "Memory", storage: "Storage" };
const UNLIMITED = "it has no limit";

/** Of several limits on one measure, the lowest is the one that holds. */
function Use({ of: quota, measure }: { of: ResourceQuota; measure: Measure }): VNode {
  const [limit] = quotaUse(quota, useWorld())
    .filter((each) => each.measure === measure)
    .sort((a, b) => a.hard - b.hard);
  if (!limit) return <span class="muted">no limit</span>;
  const { used, hard } = limit;
  const label = `${formatAmount(measure, used)} of ${formatAmount(measure, hard)}`;
  return <Meter share={hard > 0 ? used / hard : 1} label={label} />;
}

const USE_COLUMNS = (Object.keys(TITLES) as Measure[]).map(
  (measure): Column<ResourceQuota> => ({
    title: TITLES[measure],
    width: measure === "cpu" ? 160 : 220,
    order: (quota) => limitsOf(quota).find((limit) => limit.measure === measure)?.hard,
    cell: (quota) => <Use of={quota} measure={measure} />,
  }),
);

export const QUOTA_SUMMARY: Column<ResourceQuota>[] = [
  NAME,
  { title: "Namespace", fits: true, width: 116, text: ({ metadata }) => metadata.namespace },
  ...USE_COLUMNS,
];

export const QUOTAS: View<ResourceQuota> = {
  title: "Quotas",
  icon: "gauge",
  purpose:
    "A ResourceQuota limits the CPUs, memory and storage that a namespace's VMs may have. Administrators set it.",
  columns: [NAME, ...USE_COLUMNS, AGE],
  facts: (quota) => ({
    CPUs: <Use of={quota} measure="cpu" />,
    Memory: <Use of={quota} measure="memory" />,
    Storage: <Use of={quota} measure="storage" />,
    Limits: labelTexts(quota.spec?.hard).join("\n"),
    "Applies to": quota.spec?.scopes?.length || quota.spec?.scopeSelector ? "certain pods, and not to VMs" : undefined,
  }),
  form: {
    title: "Create quota",
    groups: {
      Limits: [
        { path: "hard[cpu]", label: "CPUs", blank: UNLIMITED, hint: "Of the VMs that run or are starting." },
        { path: "hard[memory]", label: "Memory", blank: UNLIMITED, hint: "Such as 16Gi." },
        {
          path: "hard[requests.storage]",
          label: "Storage",
          blank: UNLIMITED,
          hint: "The full size of all disks and Snapshots, such as 100Gi.",
        },
      ],
      "Kubernetes' other names for them, of which the lowest holds": ["requests", "limits"].flatMap((prefix) =>
        ["cpu", "memory"].map((measure) => ({ path: `hard[${prefix}.${measure}]`, label: `${prefix}.${measure}` })),
      ),
    },
  },
};
