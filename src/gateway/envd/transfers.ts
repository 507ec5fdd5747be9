// GET and POST /files.

import { on } from "node:events";
import { posix } from "node:path";
import { PassThrough, type Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { Busboy, type BusboyHeaders } from "@fastify/busboy";
import { formatBytes } from "../../system/quantity.ts";
import { GatewayError, unsupported } from "../errors.ts";
import type { Call } from "../http.ts";
import { header, sendJson } from "../http.ts";
import { LIMITS } from "../limits.ts";
import { attributesOf, makeFolders } from "./entries.ts";
import { type Guest, resolvePath } from "./guests.ts";

const METADATA_HEADER = "x-metadata-";

export async function download({ url, response, signal }: Call, guest: Guest): Promise<void> {
  const path = resolvePath(
    await guest.account(url.searchParams.get("username") ?? undefined),
    url.searchParams.get("path") ?? "",
  );
  if ((await guest.vm.stat(path)).isDirectory()) throw new GatewayError(400, `path '${path}' is a directory`);
  // A guest's file must never run as a page of the gateway's.
  response.writeHead(200, { "content-type": "application/octet-stream", "x-content-type-options": "nosniff" });
  await pipeline(guest.vm.createReadStream(path, { signal }), response);
}

export async function upload(call: Call, guest: Guest): Promise<void> {
  const { request, response, url, signal } = call;
  const account = await guest.account(url.searchParams.get("username") ?? undefined);
  const named = Object.keys(request.headers).filter((name) => name.startsWith(METADATA_HEADER));
  const metadata = Object.fromEntries(
    named.map((name) => [name.slice(METADATA_HEADER.length), header(request, name) ?? ""]),
  );
  const written: object[] = [];
  let bytes = 0;

  async function* counted(contents: Readable): AsyncGenerator<Buffer> {
    for await (const chunk of contents) {
      bytes += chunk.length;
      if (bytes > LIMITS.uploadBytes)
        throw new GatewayError(413, `an upload may have ${formatBytes(LIMITS.uploadBytes)} at most`);
      yield chunk;
    }
  }

  for await (const { name, contents } of filesIn(call)) {
    const given = url.searchParams.get("path") ?? name;
    if (!given) throw new GatewayError(400, "the upload names no path");
    if (written.length > 0 && url.searchParams.has("path"))
      throw new GatewayError(400, "an upload with a path may have only one file");
    if (written.length >= LIMITS.filesPerUpload)
      throw new GatewayError(413, `an upload may have ${LIMITS.filesPerUpload} files at most`);
    const path = resolvePath(account, given);
    const { vm } = guest;
    await makeFolders(vm, posix.dirname(path), account);
    await vm.writeFile(path, counted(contents), { signal });
    await Promise.all([vm.chown(path, account.uid, account.gid), vm.setAttributes(path, attributesOf(metadata))]);
    written.push({ name: posix.basename(path), path, type: "file", metadata: named.length > 0 ? metadata : undefined });
  }
  if (written.length === 0) throw new GatewayError(400, 'the form has no field named "file"');
  sendJson(response, 200, written);
}

async function* filesIn({ request, signal }: Call): AsyncGenerator<{ name?: string; contents: Readable }> {
  const encoding = header(request, "content-encoding") ?? "identity";
  if (encoding !== "gzip" && encoding !== "identity") throw unsupported(`Content-Encoding ${encoding}`);
  const body = request.pipe(encoding === "gzip" ? createGunzip() : new PassThrough());
  signal.addEventListener("abort", () => body.destroy(signal.reason));
  body.on("error", () => {});
  if (!header(request, "content-type")?.startsWith("multipart/")) return yield { contents: body };
  const form = new Busboy({
    headers: request.headers as BusboyHeaders,
    preservePath: true,
    isPartAFile: (field) => field === "file",
  });
  const parts = on(form, "file", { close: ["finish"] } as object);
  form.on("error", () => {});
  body.on("error", (error) => form.emit("error", error)).pipe(form);
  for await (const [, contents, name] of parts) yield { name, contents };
}
