// A small signed Debian mirror on loopback.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { createCleartextMessage, generateKey, sign } from "openpgp";
import { pack } from "tar-stream";
import { KIT_DISK_TOOLS } from "../../src/programs/tree/kit-disk.ts";
import {
  BARE_PACKAGES,
  GO_PACKAGES,
  KERNEL_METAPACKAGE,
  PACKAGES,
  WORKER_PACKAGES,
} from "../../src/programs/tree/recipe.ts";
import { requireProgram } from "../../src/system/run.ts";

export const DAY_MS = 86_400_000;

export interface Publication {
  date?: Date;
  validUntil?: Date;
  /** Of every package. */
  version?: string;
  signedBy?: Awaited<ReturnType<typeof newKey>>;
}

export const newKey = () => generateKey({ userIDs: [{ name: "test" }], format: "object", date: new Date(0) });

const sha256 = (data: Buffer) => createHash("sha256").update(data).digest("hex");

function xz(data: Buffer | string): Buffer {
  return execFileSync(requireProgram("xz"), ["-0"], { input: data });
}

async function deb(files: Record<string, string>): Promise<Buffer> {
  const archive = pack();
  for (const [name, contents] of Object.entries(files))
    archive.entry({ name: `./${name}`, mode: 0o4755, mtime: new Date(0) }, contents);
  archive.finalize();
  const member = (name: string, data: Buffer) =>
    Buffer.concat([
      Buffer.from(`${name.padEnd(48)}${`${data.length}`.padEnd(10)}\`\n`),
      data,
      Buffer.alloc(data.length % 2),
    ]);
  return Buffer.concat([
    Buffer.from("!<arch>\n"),
    member("debian-binary", Buffer.from("2.0\n")),
    member("data.tar.xz", xz(await buffer(archive))),
  ]);
}

/** It has every package of the tree's recipe. Their programs are empty, and the loader is a script that succeeds. */
export async function startMirror(folder: string) {
  const key = await newKey();
  const files = new Map<string, Buffer>();
  const requests: string[] = [];
  /** How many more times each path is cut off half way. */
  const cuts = new Map<string, number>();
  const server = createServer(({ url = "" }, response) => {
    requests.push(url);
    const body = files.get(url);
    if (!body) return void response.writeHead(404).end();
    response.writeHead(200, { "content-length": body.length });
    const cutsLeft = cuts.get(url) ?? 0;
    cuts.set(url, cutsLeft - 1);
    if (cutsLeft > 0) response.write(body.subarray(0, body.length / 2), () => response.destroy());
    else response.end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const keyring = join(folder, "key.asc");
  await writeFile(keyring, key.publicKey.armor());
  const sources = join(folder, "mirror.list");
  const line = (suite: string) => `deb [signed-by=${keyring}] ${url} ${suite} main\n`;
  await writeFile(sources, line("trixie") + line("trixie-security"));

  async function publish({ date = new Date(), validUntil, version = "1.0", signedBy = key }: Publication = {}) {
    const programs = [...Object.values(PACKAGES).flat(), ...KIT_DISK_TOOLS];
    const coreutils = await deb({
      ...Object.fromEntries(programs.map((name) => [`usr/bin/${name}`, ""])),
      "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2": "#!/bin/sh\necho 10.0.0\n",
      "usr/share/man/man1/true.1": "",
      "usr/lib/modules/6.0/modules.order": "",
      "etc/version": version,
    });
    const empty = await deb({});
    const names = [...Object.keys(PACKAGES), ...BARE_PACKAGES, ...WORKER_PACKAGES, ...GO_PACKAGES, KERNEL_METAPACKAGE];
    const stanzas = [...new Set(names)].map((name) => {
      const body = name === "coreutils" ? coreutils : empty;
      files.set(`/pool/${name}.deb`, body);
      return `Package: ${name}\nVersion: ${version}\nFilename: pool/${name}.deb\nSize: ${body.length}\nSHA256: ${sha256(body)}\n`;
    });
    const index = xz(stanzas.join("\n"));
    for (const suite of ["trixie", "trixie-security"]) {
      const text = [
        `Codename: ${suite}`,
        `Date: ${date.toUTCString()}`,
        ...(validUntil ? [`Valid-Until: ${validUntil.toUTCString()}`] : []),
        `SHA256:\n ${sha256(index)} ${index.length} main/binary-amd64/Packages.xz`,
      ].join("\n");
      const signed = await sign({ message: await createCleartextMessage({ text }), signingKeys: signedBy.privateKey });
      files.set(`/dists/${suite}/InRelease`, Buffer.from(signed));
      files.set(`/dists/${suite}/main/binary-amd64/Packages.xz`, index);
    }
  }

  await publish();
  return { url, sources, keyring, files, cuts, requests, publish, close: () => server.close().closeAllConnections() };
}
