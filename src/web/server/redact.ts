// Takes out of an object the fields where people put secrets, before it goes to the browser, and puts them back
// into what comes from there.

import type { KubeObject } from "../../api/meta.ts";
import { ANNOTATIONS } from "../../api/names.ts";
import { isRecord, valueAt } from "../changes.ts";
import { HIDDEN, type KindName } from "../protocol.ts";
import { BadRequest } from "./requests.ts";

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

/**
 * A copy of `wanted` in which each value that is still as `redact` left it is that of `stored` again. Throws if one is
 * partly hidden, or has no stored value, because the mark itself must never be written.
 */
export function unredact<T extends { kind: string }>(wanted: T, stored: KubeObject | undefined): T {
  let whole: unknown = wanted;
  for (const [path, hide = () => HIDDEN] of RULES[wanted.kind as KindName] ?? []) {
    const restore = (text: string, secret: unknown): string => {
      if (typeof secret === "string" && secret && hide(secret) === text) return secret;
      if (!text.includes(HIDDEN)) return text;
      throw new BadRequest(`${path}: holds "${HIDDEN}" in place of a secret; give the whole value`);
    };
    whole = restored(whole, stored, path.split("."), restore);
  }
  return whole as T;
}

/** The items of a list are paired by their names, since the user may have added, removed or moved some. */
function restored(
  value: unknown,
  stored: unknown,
  path: string[],
  restore: (text: string, secret: unknown) => string,
): unknown {
  if (Array.isArray(value)) {
    const unpaired: unknown[] = Array.isArray(stored) ? [...stored] : [];
    return value.map((item) => {
      const index = unpaired.findIndex((each) => valueAt(each, ["name"]) === valueAt(item, ["name"]));
      return restored(item, index < 0 ? undefined : unpaired.splice(index, 1)[0], path, restore);
    });
  }
  const [field, ...rest] = path;
  if (field === undefined) return typeof value === "string" ? restore(value, stored) : value;
  if (!isRecord(value) || !(field in value)) return value;
  return { ...value, [field]: restored(value[field], valueAt(stored, [field]), rest, restore) };
}

/** A copy, with the text at `path` replaced. A list on the way stands for each of its items. */
function replaced(value: unknown, path: string[], hide: (value: string) => string): unknown {
  if (Array.isArray(value)) return value.map((item) => replaced(item, path, hide));
  const [field, ...rest] = path;
  if (field === undefined) return typeof value === "string" && value ? hide(value) : value;
  if (!isRecord(value) || !(field in value)) return value;
  return { ...value, [field]: replaced(value[field], rest, hide) };
}

/** A password, or a signed query. */
function bareUrl(url: string): string {
  return url.replace(/^([a-z]+:\/\/)[^/?#]*@/i, `$1${HIDDEN}@`).replace(/\?.*/s, `?${HIDDEN}`);
}
