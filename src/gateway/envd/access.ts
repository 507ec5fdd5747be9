// Which sandbox a guest call is for, and by which API key's token.

import { createHash } from "node:crypto";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { Gateway } from "../context.ts";
import { GatewayError } from "../errors.ts";
import type { Call } from "../http.ts";
import type { ApiKey } from "../keys.ts";
import { isSameSecret } from "../keys.ts";
import { newID, stateOf, tokenOf } from "../record.ts";

export interface Access {
  vm: VirtualMachine;
  /** Absent for the public ports of a sandbox. */
  key?: ApiKey;
}

function notRunning(): GatewayError {
  return new GatewayError(502, "The sandbox was not found");
}

export function isPaused(): GatewayError {
  return new GatewayError(502, "The sandbox is paused; connect to it first");
}

/** Another gateway may have just made or resumed it, so only a sandbox that is known to run is taken from the watch. */
export async function findSandbox({ sandboxes, keys }: Gateway, id: string): Promise<VirtualMachine> {
  const known = sandboxes.peek(id);
  if (known && stateOf(known) === "running") return known;
  const namespace = known?.metadata.namespace ?? keys.namespaces().find((each) => id.startsWith(newID(each, "")));
  const vm = namespace ? await sandboxes.find(namespace, id) : undefined;
  if (!vm) throw notRunning();
  return vm;
}

export function keyWithToken(
  { keys }: Gateway,
  vm: VirtualMachine,
  use: "access" | "traffic",
  token: string | undefined,
): ApiKey | undefined {
  return keys.in(vm.metadata.namespace).find((key) => isSameSecret(tokenOf(key, vm, use), token ?? ""));
}

/** A signed URL does not name its sandbox, so it is tried against each. */
export function findSigned({ sandboxes, keys }: Gateway, { request, url }: Call): Access {
  const field = (name: string): string => url.searchParams.get(name) ?? "";
  const expiration = field("signature_expiration");
  const subject = `${field("path")}:${request.method === "GET" ? "read" : "write"}:${field("username")}`;
  for (const vm of sandboxes.all()) {
    for (const key of keys.in(vm.metadata.namespace)) {
      const signed = [subject, tokenOf(key, vm, "access"), ...(expiration ? [expiration] : [])].join(":");
      const signature = `v1_${createHash("sha256").update(signed).digest("base64").replace(/=+$/, "")}`;
      if (!isSameSecret(signature, field("signature"))) continue;
      if (expiration && !(Number(expiration) * 1000 >= Date.now()))
        throw new GatewayError(401, "signature is already expired");
      return { vm, key };
    }
  }
  throw new GatewayError(401, "invalid signature");
}
