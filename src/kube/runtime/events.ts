import { Events } from "../../api/kinds.ts";
import type { KubeObject } from "../../api/meta.ts";
import { messageOf } from "../../system/errors.ts";
import type { Runtime } from "./runtime.ts";

export interface Notice {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

export function normal(reason: string, message: string): Notice {
  return { type: "Normal", reason, message };
}

export function warning(reason: string, message: string): Notice {
  return { type: "Warning", reason, message };
}

/** Records a Kubernetes Event in the background. Events are for people, so a failure is only logged. */
export function recordEvent({ api, clock, log }: Runtime, about: KubeObject, notice: Notice): void {
  const { name, namespace, uid } = about.metadata;
  const now = new Date(clock.now()).toISOString();
  log.info({ kind: about.kind, workspace: about.workspace, namespace, name, reason: notice.reason }, notice.message);
  api
    .create(Events, {
      workspace: about.workspace,
      metadata: { generateName: `${name}-`, namespace: namespace ?? "default" },
      involvedObject: { apiVersion: about.apiVersion, kind: about.kind, namespace, name, uid },
      ...notice,
      message: notice.message.slice(0, 1024),
      source: { component: "hearth" },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    })
    .catch((error) => log.warn({ name, cause: messageOf(error) }, "event not recorded"));
}
