// E2B's REST API, which an API key opens.

import { unescape as unescapeQuery } from "node:querystring";
import type { Gateway } from "../context.ts";
import { GatewayError } from "../errors.ts";
import type { Call } from "../http.ts";
import { parseJson, readBody, sendJson } from "../http.ts";
import type { ApiKey } from "../keys.ts";
import type { RestHandler } from "./call.ts";
import {
  connectSandbox,
  createSandbox,
  forkSandbox,
  killSandbox,
  pauseSandbox,
  refreshSandbox,
  setNetwork,
  setTimeoutOf,
} from "./lifecycle.ts";
import { inspectSandbox, listSandboxes } from "./listing.ts";
import { sandboxMetrics } from "./metrics.ts";
import { createSnapshot, deleteSnapshot, findAlias, listSnapshots } from "./snapshots.ts";

const ROUTES: Record<string, RestHandler> = {
  "GET /sandboxes": listSandboxes,
  "POST /sandboxes": createSandbox,
  "GET /sandboxes/*": inspectSandbox,
  "DELETE /sandboxes/*": killSandbox,
  "POST /sandboxes/*/connect": connectSandbox,
  "POST /sandboxes/*/resume": connectSandbox,
  "POST /sandboxes/*/pause": pauseSandbox,
  "POST /sandboxes/*/timeout": setTimeoutOf,
  "POST /sandboxes/*/refreshes": refreshSandbox,
  "POST /sandboxes/*/fork": forkSandbox,
  "PUT /sandboxes/*/network": setNetwork,
  "GET /sandboxes/*/metrics": sandboxMetrics,
  "POST /sandboxes/*/snapshots": createSnapshot,
  "GET /snapshots": listSnapshots,
  "DELETE /templates/*": deleteSnapshot,
  "GET /aliases/*": findAlias,
};

/** Other calls of E2B's, which only look like routes. */
const NOT_IDS = ["templates/tags", "sandboxes/metrics"];

const NOT_SERVED: Record<string, string> = {
  templates: "the template builder; a template is a Pool, a Snapshot or a MachineImage",
  volumes: "volumes",
  volumecontent: "volumes",
  secrets: "secrets",
};

export async function serveRest(gateway: Gateway, call: Call, key: ApiKey): Promise<void> {
  const { request, response, url } = call;
  const [collection = "", id, ...rest] = url.pathname.replace(/^(\/v\d)?\/(templates\/(?=aliases))?/, "").split("/");
  const route = `${request.method} /${[collection, ...(id === undefined ? [] : ["*"]), ...rest].join("/")}`;
  const handler = Object.hasOwn(ROUTES, route) && !NOT_IDS.includes(`${collection}/${id}`) ? ROUTES[route] : undefined;
  if (!handler) {
    const what = Object.hasOwn(NOT_SERVED, collection) ? NOT_SERVED[collection] : `${request.method} ${url.pathname}`;
    throw new GatewayError(501, `hearth's gateway does not serve ${what}`);
  }
  const body = parseJson(await readBody(request));
  const reply = await handler(gateway, { ...call, key, id: unescapeQuery(id ?? ""), body });
  if (reply.nextToken) response.setHeader("x-next-token", reply.nextToken);
  sendJson(response, reply.status, reply.body);
}
