// The console's HTTP routes.
import { randomBytes } from "node:crypto";
import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { VirtualMachines } from "../../api/kinds.ts";
import type { Resource } from "../../api/meta.ts";
import type { Session } from "../../client/session.ts";
import { Vm } from "../../client/vm.ts";
import { ApiError } from "../../kube/client/api.ts";
import { messageOf } from "../../system/errors.ts";
import { KINDS } from "../protocol.ts";
import { present } from "./actions.ts";
import { type PageFiles, pageHtml, securityHeaders } from "./files.ts";
import { checkApiRequest, checkPageRequest, type Gate, pageCookie } from "./guard.ts";
import { BadRequest, checked, manifest, target, taskRequest } from "./requests.ts";
import type { Tasks } from "./tasks.ts";

const MOST_BODY_MIB = 2;

type Env = { Bindings: HttpBindings; Variables: { nonce: string } };

export function createApp(session: Session, gate: Gate, files: PageFiles, tasks: Tasks): Hono<Env> {
  const app = new Hono<Env>();
  app.use(async (c, next) => {
    c.set("nonce", randomBytes(16).toString("base64"));
    for (const [name, value] of Object.entries(securityHeaders(c.var.nonce))) c.header(name, value);
    const isPage = c.req.path === "/" || c.req.path.startsWith("/files/");
    const refusal = (isPage ? checkPageRequest : checkApiRequest)(gate, c.env.incoming);
    return refusal ? c.text(`${refusal.message}\n`, refusal.status) : next();
  });

  app.get("/", (c) => c.html(pageHtml(c.var.nonce), 200, { "set-cookie": pageCookie(gate) }));
  app.get("/files/:name", (c) => {
    const file = files.get(c.req.param("name"));
    return file ? c.body(file.text, 200, { "content-type": file.type }) : c.notFound();
  });

  const tooLarge = (c: Context): Response => c.text(`the request is over ${MOST_BODY_MIB}Mi; send less at once`, 413);
  app.post("/api/*", bodyLimit({ maxSize: MOST_BODY_MIB * 2 ** 20, onError: tooLarge }));
  app.get("/api/session", (c) => c.json({}));
  app.get("/api/usage", async (c) => {
    const vm = await present(session.api, VirtualMachines, checked(target, c.req.query()));
    return c.json(await new Vm(session, vm).usage());
  });
  app.post("/api/objects", async (c) => {
    const { kind, ...draft } = checked(manifest, await bodyOf(c));
    await session.api.create<Resource<object, unknown>>(KINDS[kind], draft);
    return c.json({}, 201);
  });
  app.post("/api/tasks", async (c) => {
    tasks.begin(checked(taskRequest, await bodyOf(c)));
    return c.json({}, 202);
  });
  app.delete("/api/tasks/:id", (c) => {
    tasks.dismiss(c.req.param("id"));
    return c.json({});
  });
  return app.onError((error, c) => c.text(messageOf(error), statusOf(error)));
}

function bodyOf(c: Context): Promise<unknown> {
  return c.req.json().catch(() => Promise.reject(new BadRequest("the request's body is not JSON")));
}

/** 401 is kept for the console's own token. */
function statusOf(error: unknown): ContentfulStatusCode {
  if (error instanceof BadRequest) return 400;
  return error instanceof ApiError && error.status > 401 ? (error.status as ContentfulStatusCode) : 502;
}
