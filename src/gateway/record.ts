// A sandbox is a VM with a label, and an annotation that holds what E2B knows of it and hearth does not.

import { randomBytes } from "node:crypto";
import * as z from "zod";
import type { KubeObject } from "../api/meta.ts";
import { isDeleting } from "../api/meta.ts";
import { ANNOTATIONS, LABELS, shortID } from "../api/names.ts";
import { givenName } from "../api/pool-members.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { MIB, parseBytes } from "../system/quantity.ts";
import { GatewayError } from "./errors.ts";
import type { ApiKey } from "./keys.ts";
import { derive } from "./keys.ts";
import { LIMITS } from "./limits.ts";

/** The SDKs turn features on by this version of E2B's own guest agent. */
const ENVD_VERSION = "0.6.4";
const NAMESPACE_DIGITS = 8;
const texts = z.record(z.string(), z.string());

/** Anyone who can edit the VM can edit this, so it is checked like a request. */
const record = z.object({
  version: z.literal(1).default(1),
  template: z.string().default(""),
  metadata: texts.default({}),
  env: texts.default({}),
  /** Finer than a VM's creationTimestamp, so that lists are in order. */
  createdAtMs: z.number().default(0),
  /** What it was created with, in seconds. */
  timeout: z.number().default(300),
  /** What its timeout does, unless traffic has resumed it. */
  onExpiry: z.enum(["Delete", "Pause", "Stop"]).default("Delete"),
  autoResume: z.boolean().optional(),
  isPublic: z.boolean().optional(),
  maskRequestHost: z.string().optional(),
  /** On a Snapshot: the sandbox that it is of. */
  source: z.string().optional(),
});
export type SandboxRecord = z.output<typeof record>;

export function recordOf({ metadata }: KubeObject): SandboxRecord {
  try {
    return record.parse(JSON.parse(metadata.annotations?.[ANNOTATIONS.sandbox] ?? "{}"));
  } catch {
    return record.parse({});
  }
}

export function recordAnnotation(value: SandboxRecord): Record<string, string> {
  const text = JSON.stringify(value);
  if (Buffer.byteLength(text) > LIMITS.recordBytes)
    throw new GatewayError(400, `metadata and envVars may have ${LIMITS.recordBytes / 1024}Ki in all`);
  return { [ANNOTATIONS.sandbox]: text };
}

/** An id begins with a digest of its namespace, so a VM of the same name elsewhere is never taken for it. */
export function newID(namespace: string, digits = randomBytes(8).toString("hex")): string {
  return `s${shortID(namespace, NAMESPACE_DIGITS)}${digits.slice(0, 16)}`;
}

/** Undefined for a VM that is no sandbox of its namespace's. */
export function idOf(vm: VirtualMachine): string | undefined {
  const id = givenName(vm);
  return id.startsWith(newID(vm.metadata.namespace ?? "", "")) && vm.metadata.labels?.[LABELS.sandbox] ? id : undefined;
}

/** When its ttlSeconds began to count. */
export function startedAtMs({ metadata, status }: VirtualMachine): number {
  return Date.parse(status?.claimedAt ?? metadata.creationTimestamp);
}

export function endAtMs(vm: VirtualMachine): number | undefined {
  return vm.spec.ttlSeconds === undefined ? undefined : startedAtMs(vm) + vm.spec.ttlSeconds * 1000;
}

/** E2B's pause without memory is a stop. */
export function stateOf(vm: VirtualMachine): "running" | "paused" | "gone" {
  const hasExpired = (endAtMs(vm) ?? Number.POSITIVE_INFINITY) <= Date.now();
  if (isDeleting(vm) || (hasExpired && (vm.spec.onExpiry ?? "Delete") === "Delete")) return "gone";
  return !hasExpired && vm.spec.action === "start" && vm.status?.phase !== "Stopped" && vm.status?.phase !== "Error"
    ? "running"
    : "paused";
}

export function tokenOf(key: ApiKey, vm: VirtualMachine, use: "access" | "traffic"): string {
  return derive(key, use, vm.metadata.uid);
}

/** What a client needs to reach it. */
export function describeAccess(vm: VirtualMachine, key: ApiKey, domain: string): object {
  const { template, isPublic } = recordOf(vm);
  return {
    sandboxID: idOf(vm),
    templateID: template,
    alias: template,
    clientID: "hearth",
    envdVersion: ENVD_VERSION,
    envdAccessToken: tokenOf(key, vm, "access"),
    trafficAccessToken: isPublic ? undefined : tokenOf(key, vm, "traffic"),
    domain,
  };
}

export function describeSandbox(vm: VirtualMachine): object {
  const { spec, status } = vm;
  const { template, metadata, onExpiry, autoResume, isPublic, maskRequestHost } = recordOf(vm);
  const isClosed = spec.egress === "none";
  return {
    sandboxID: idOf(vm),
    templateID: template,
    alias: template,
    clientID: "hearth",
    envdVersion: ENVD_VERSION,
    startedAt: new Date(recordOf(vm).createdAtMs),
    endAt: new Date(endAtMs(vm) ?? Date.now()),
    state: stateOf(vm),
    cpuCount: spec.cpus,
    memoryMB: Math.round(parseBytes(status?.memory ?? spec.memory ?? "0") / MIB),
    diskSizeMB: Math.round((status?.diskBytes ?? 0) / MIB),
    metadata,
    allowInternetAccess: !isClosed,
    network: {
      allowPublicTraffic: isPublic === true,
      maskRequestHost,
      allowOut: spec.allow?.map(({ to }) => to),
      denyOut: isClosed ? ["0.0.0.0/0"] : undefined,
    },
    lifecycle: {
      autoResume: autoResume === true,
      onTimeout: onExpiry === "Delete" ? "kill" : "pause",
    },
    volumeMounts: [],
    // A paused sandbox is kept until it is killed.
    pausedRetentionSeconds: null,
    expiresAt: null,
  };
}
