// The console's HTTP routes.
import { randomBytes } from "node:crypto";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { Clusters } from "../../api/kinds.ts";
import type { KubeObject } from "../../api/meta.ts";
import { clusterKubeconfig } from "../../client/cluster-kubeconfig.ts";
import type { Session } from "../../client/session.ts";
import { ApiError } from "../../kube/client/api.ts";
import { messageOf } from "../../system/errors.ts";
import { KINDS, KUBECONFIG_DAYS } from "../protocol.ts";
import { machineAt, present } from "./actions.ts";
import { createTickets, type Download, sendDownload } from "./downloads.ts";
import { edit } from "./edits.ts";
import { type PageFiles, pageHtml, securityHeaders } from "./files.ts";
import { checkApiRequest, checkPageRequest, type Gate, pageCookie } from "./guard.ts";
import { guestDownload, listGuestFolder, receiveUpload } from "./guest-files.ts";
import { unredact } from "./redact.ts";
import {
  BadRequest,
  checked,
  editRequest,
  fileTarget,
  manifest,
  rightRequest,
  target,
  taskRequest,
} from "./requests.ts";
import { isAllowed } from "./rights.ts";
import type { Tasks } from "./tasks.ts";

const MOST_BODY_MIB = 2;

type Env = { Bindings: HttpBindings; Variables: { nonce: string } };

export function createApp(session: Session, gate: Gate, files: PageFiles, tasks: Tasks): Hono<Env> {
  const app = new Hono<Env>();
  app.use(async (c, next) => {
    c.set("nonce", randomBytes(16).toString("base64"));
    for (const [name, value] of Object.entries(securityHeaders(c.var.nonce))) c.header(name, value);
    const isPage = c.req.path === "/" || c.req.path.startsWith("/files/") || c.req.path.startsWith("/downloads/");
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
    const vm = await machineAt(session, checked(target, c.req.query()));
    return c.json(await vm.usage());
  });
  app.get("/api/rights", async (c) => c.json(await isAllowed(session.api, checked(rightRequest, c.req.query()))));
  app.post("/api/objects", async (c) => {
    const { kind, ...draft } = unredact(checked(manifest, await bodyOf(c)), undefined);
    await session.api.create<KubeObject>(KINDS[kind], draft);
    return c.json({}, 201);
  });
  app.post("/api/edits", async (c) => {
    await edit(session, checked(editRequest, await bodyOf(c)));
    return c.json({});
  });
  app.post("/api/tasks", async (c) => {
    tasks.begin(checked(taskRequest, await bodyOf(c)));
    return c.json({}, 202);
  });
  app.delete("/api/tasks/:id", (c) => {
    tasks.dismiss(c.req.param("id"));
    return c.json({});
  });
  addFileRoutes(app, session);
  return app.onError((error, c) => c.text(messageOf(error), statusOf(error)));
}

function addFileRoutes(app: Hono<Env>, session: Session): void {
  const tickets = createTickets();
  const offer = (c: Context, download: Download): Response => c.json({ link: `/downloads/${tickets.issue(download)}` });

  app.get("/api/folder", async (c) => {
    const place = checked(fileTarget, c.req.query());
    return c.json(await listGuestFolder(await machineAt(session, place), place.path, c.req.raw.signal));
  });
  app.put("/api/file", async (c) => {
    const place = checked(fileTarget, c.req.query());
    await receiveUpload(await machineAt(session, place), place.path, c.env.incoming);
    return c.json({});
  });
  app.post("/api/downloads/file", async (c) => {
    const place = checked(fileTarget, c.req.query());
    return offer(c, await guestDownload(await machineAt(session, place), place.path, c.req.raw.signal));
  });
  app.post("/api/downloads/kubeconfig", async (c) => {
    const cluster = await present(session.api, Clusters, checked(target, c.req.query()));
    const text = Buffer.from(await clusterKubeconfig(session.api, cluster, KUBECONFIG_DAYS * 86_400));
    return offer(c, { name: `${cluster.metadata.name}.kubeconfig`, sizeBytes: text.length, open: () => [text] });
  });
  app.get("/downloads/:ticket", async (c) => {
    const download = tickets.redeem(c.req.param("ticket"));
    if (!download) return c.text("this download's link was used or has run out; download it again\n", 404);
    await sendDownload(c.env.outgoing, download, securityHeaders(c.var.nonce));
    return RESPONSE_ALREADY_SENT;
  });
}

function bodyOf(c: Context): Promise<unknown> {
  return c.req.json().catch(() => Promise.reject(new BadRequest("the request's body is not JSON")));
}

/** 401 is kept for the console's own token. */
function statusOf(error: unknown): ContentfulStatusCode {
  if (error instanceof BadRequest) return 400;
  return error instanceof ApiError && error.status > 401 ? (error.status as ContentfulStatusCode) : 502;
}
