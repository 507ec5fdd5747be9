// Copies an image from wherever it is into an OCI layout, which skopeo checks digest by digest.

import { access, constants, open, readdir, stat, unlink } from "node:fs/promises";
import { join } from "node:path";
import type { FileSource, OciSource, RegistrySource } from "../../api/image-reference.ts";
import { anySignal } from "../../system/abort.ts";
import { hasCode } from "../../system/errors.ts";
import { listFolder, removeTree } from "../../system/files.ts";
import { MIB } from "../../system/quantity.ts";
import { ImageRefused, type ImportJob } from "../job.ts";
import { stageSource } from "./archive.ts";
import { kindOfPath } from "./detect.ts";
import { pullFailure, readFailure } from "./failures.ts";
import { loginFor } from "./login.ts";
import { CopyFailed, skopeoCopy } from "./skopeo.ts";

/** Within the job's folder. It keeps the layers that a failed attempt got whole. */
export const LAYOUT = "layout";

const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/;
const POLL_MS = 500;
const STALL_SECONDS = 120;

export interface Access {
  insecure?: boolean;
  dockerConfig?: Buffer;
}

export async function fetchImage(source: OciSource, options: Access, job: ImportJob): Promise<void> {
  const layout = join(job.work, LAYOUT);
  for (const name of await listFolder(layout)) if (name !== "blobs") await removeTree(join(layout, name));
  await (source.kind === "registry" ? pull(source, options, job) : read(source, job));
}

function copy(from: string[], work: string, signal: AbortSignal): Promise<void> {
  return skopeoCopy(["--dest-oci-accept-uncompressed-layers", ...from, `oci:${LAYOUT}`], work, signal);
}

async function pull(source: RegistrySource, { insecure, dockerConfig }: Access, job: ImportJob): Promise<void> {
  const login = dockerConfig && loginFor(source, dockerConfig);
  // The file is unlinked before the login is written to it, so no crash leaves the login on disk.
  const authPath = join(job.work, "scratch", "auth.json");
  const auth = await open(authPath, "wx", 0o600);
  const stalled = new AbortController();
  const stopWatching = watchPull(source, job, stalled);
  try {
    await unlink(authPath);
    await auth.writeFile(JSON.stringify({ auths: { [source.registry]: login } }));
    const from = [
      login ? `--src-authfile=/proc/${process.pid}/fd/${auth.fd}` : "--src-no-creds",
      ...(insecure || LOOPBACK.test(source.registry) ? ["--src-tls-verify=false"] : []),
      `docker://${source.reference}`,
    ];
    await copy(from, job.work, anySignal(job.signal, stalled.signal));
  } catch (error) {
    if (!(error instanceof CopyFailed)) throw error;
    // A registry may quote the request that it refuses.
    const decoded = Buffer.from(login?.auth ?? "", "base64").toString();
    const secrets = [login?.auth, login?.identitytoken, decoded.slice(decoded.indexOf(":") + 1)];
    const hidden = (text: string): string =>
      secrets.reduce<string>((rest, secret) => (secret ? rest.replaceAll(secret, "***") : rest), text);
    throw pullFailure(source, error.message, { loggedIn: login !== undefined, hidden });
  } finally {
    stopWatching();
    await auth.close();
  }
}

/** skopeo shows progress only on a terminal, and waits for ever on a stalled connection. */
function watchPull({ reference, registry }: RegistrySource, job: ImportJob, stalled: AbortController): () => void {
  let last = 0;
  let idlePolls = 0;
  let watching = true;
  job.progress(`Pulling ${reference}`);
  const timer = setInterval(async () => {
    const bytes = await bytesUnder(join(job.work, LAYOUT)).catch(() => last);
    idlePolls = bytes === last ? idlePolls + 1 : 0;
    if (watching && bytes >= MIB && bytes !== last) job.progress(`Pulling ${reference}: ${Math.floor(bytes / MIB)}Mi`);
    last = bytes;
    if (idlePolls * POLL_MS >= STALL_SECONDS * 1000)
      stalled.abort(new Error(`can't pull ${reference}: ${registry} sent nothing for ${STALL_SECONDS} seconds`));
  }, POLL_MS);
  return () => {
    watching = false;
    clearInterval(timer);
  };
}

async function bytesUnder(folder: string): Promise<number> {
  const names = await readdir(folder, { recursive: true });
  const found = await Promise.all(names.map((name) => stat(join(folder, name))));
  return found.reduce((total, { size }) => total + size, 0);
}

async function read(source: FileSource, { work, progress, signal }: ImportJob): Promise<void> {
  const { path, tag } = source;
  let { kind } = source;
  progress(`Reading ${path}`);
  await access(path, constants.R_OK).catch((error) => {
    if (hasCode(error, "ENOENT", "ENOTDIR"))
      throw new ImageRefused(`${path} does not exist on this host; check the path`);
    throw hasCode(error, "EACCES") ? new ImageRefused(`${path} can't be read; give hearth's user access to it`) : error;
  });
  try {
    if (kind === "path") kind = (await kindOfPath(path, signal)) ?? kind;
    if (kind === "path") throw new ImageRefused('give an OCI layout, or what "docker save" writes');
    const form = await stageSource({ kind, path }, join(work, "scratch/source"), signal);
    await copy([`${form}:scratch/source${tag ? `:${tag}` : ""}`], work, signal);
  } catch (error) {
    if (error instanceof CopyFailed) throw readFailure({ kind, path }, error.message);
    if (error instanceof ImageRefused) throw new ImageRefused(`${path} is not a container image: ${error.message}`);
    if (hasCode(error, "EISDIR")) throw new ImageRefused(`${path} is a folder; name it as oci:${path}`);
    throw error;
  }
}
