// Takes out of an object the fields where people put secrets, before it goes to the browser.

import type { KubeObject } from "../../api/meta.ts";
import { ANNOTATIONS } from "../../api/names.ts";
import type { KindName } from "../protocol.ts";

const HIDDEN = "(hidden)";
/** kubectl's copy of the whole manifest. */
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

type Rule = [path: string, hide?: (value: string) => string];

const RULES: Partial<Record<KindName, Rule[]>> = {
  VirtualMachine: [["spec.userData"], ["spec.entrypoint.env.value"]],
  Pool: [["spec.template.spec.userData"], ["spec.template.spec.entrypoint.env.value"]],
  Snapshot: [["status.source.settings.entrypoint.env.value"]],
  HostProcess: [["spec.env.value"], ["spec.asset.url", bareUrl], ["spec.readiness.http.url", bareUrl]],
  MachineImage: [["spec.url", bareUrl]],
  Rental: [["spec.join.token"]],
};

export function redact(object: KubeObject): KubeObject {
  // A sandbox's record holds its variables.
  const { [LAST_APPLIED]: _, [ANNOTATIONS.sandbox]: _record, ...kept } = object.metadata.annotations ?? {};
  const annotations = Object.keys(kept).length > 0 ? kept : undefined;
  let shown: unknown = { ...object, metadata: { ...object.metadata, annotations } };
  for (const [path, hide = () => HIDDEN] of RULES[object.kind as KindName] ?? [])
    shown = replaced(shown, path.split("."), hide);
  return shown as KubeObject;
}

/** A copy, with the text at `path` replaced. A list on the way stands for each of its items. */
function replaced(value: unknown, path: string[], hide: (value: string) => string): unknown {
  if (Array.isArray(value)) return value.map((item) => replaced(item, path, hide));
  const [field, ...rest] = path;
  if (field === undefined) return typeof value === "string" && value ? hide(value) : value;
  if (typeof value !== "object" || value === null || !(field in value)) return value;
  return { ...value, [field]: replaced((value as Record<string, unknown>)[field], rest, hide) };
}

/** A password, or a signed query. */
function bareUrl(url: string): string {
  return url.replace(/^([a-z]+:\/\/)[^/?#]*@/i, `$1${HIDDEN}@`).replace(/\?.*/s, `?${HIDDEN}`);
}
