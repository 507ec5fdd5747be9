// The calls that E2B's SDKs make to a sandbox's own agent, which E2B calls envd.

import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { Gateway } from "../context.ts";
import { GatewayError } from "../errors.ts";
import type { Call } from "../http.ts";
import { sendJson } from "../http.ts";
import { recordOf, stateOf } from "../record.ts";
import { isPaused } from "./access.ts";
import type { Method } from "./connect.ts";
import { serveRpc } from "./connect.ts";
import { FILESYSTEM_SERVICE } from "./filesystem.ts";
import { PROCESS_SERVICE } from "./processes.ts";
import { download, upload } from "./transfers.ts";

const SERVICES: Record<string, Record<string, Method>> = {
  "process.Process": PROCESS_SERVICE,
  "filesystem.Filesystem": FILESYSTEM_SERVICE,
};

export function isRpc({ url }: Call): boolean {
  return Object.hasOwn(SERVICES, url.pathname.split("/")[1] ?? "");
}

export async function serveEnvd(gateway: Gateway, call: Call, found: VirtualMachine): Promise<void> {
  const { request, response, url } = call;
  const isHealth = url.pathname === "/health";
  if (stateOf(found) !== "running" && (isHealth || !recordOf(found).autoResume)) throw isPaused();
  if (isHealth) return sendJson(response, 204);
  const guest = gateway.guests.of(stateOf(found) === "running" ? found : await gateway.sandboxes.wake(found));
  if (url.pathname === "/files" && request.method === "GET") return download(call, guest);
  if (url.pathname === "/files" && request.method === "POST") return upload(call, guest);
  const [, service = "", name = ""] = url.pathname.split("/");
  const methods = isRpc(call) ? SERVICES[service] : undefined;
  const method = methods && Object.hasOwn(methods, name) ? methods[name] : undefined;
  if (!method) throw new GatewayError(501, `hearth's gateway does not serve ${request.method} ${url.pathname}`);
  await serveRpc(call, guest, method);
}
