// Copies an image from wherever it is into an OCI layout, which skopeo checks digest by digest.
import { open, readdir, stat, symlink, unlink } from "node:fs/promises";
import { join } from "node:path";
import type { FileSource, OciSource, RegistrySource } from "../../../api/image-reference.ts";
import { MIB } from "../../../api/quantity.ts";
import { unlessMissing } from "../../../system/errors.ts";
import { listFolder, removeTree } from "../../../system/files.ts";
import { ImageRefused, type ImportJob } from "../job.ts";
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

export async function fetchImage(source: OciSource, access: Access, job: ImportJob): Promise<void> {
  const layout = join(job.work, LAYOUT);
  for (const name of await listFolder(layout)) if (name !== "blobs") await removeTree(join(layout, name));
  await (source.kind === "registry" ? pull(source, access, job) : read(source, job));
}

function copy(from: string[], work: string, signal: AbortSignal): Promise<void> {
  return skopeoCopy(["--dest-oci-accept-uncompressed-layers", ...from, `oci:${LAYOUT}`], work, signal);
}

async function pull(source: RegistrySource, { insecure, dockerConfig }: Access, job: ImportJob): Promise<void> {
  const login = dockerConfig && loginFor(source, dockerConfig);
  // The file loses its name before it gets the login, so no crash leaves that behind.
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
    await copy(from, job.work, AbortSignal.any([job.signal, stalled.signal]));
  } catch (error) {
    if (!(error instanceof CopyFailed)) throw error;
    // A registry may quote the request that it refuses.
    const decoded = Buffer.from(login?.auth ?? "", "base64").toString();
    const secrets = [login?.auth, login?.identitytoken, decoded.slice(decoded.indexOf(":") + 1)];
    const hidden = (text: string): string =>
      secrets.reduce<string>((rest, secret) => (secret ? rest.replaceAll(secret, "***") : rest), text);
    throw pullFailure(source, error.message, login !== undefined, hidden);
  } finally {
    stopWatching();
    await auth.close();
  }
}

/** skopeo shows progress only on a terminal, and waits for ever on a silent connection. */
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

async function read(source: FileSource, job: ImportJob): Promise<void> {
  const { path, tag } = source;
  job.progress(`Reading ${path}`);
  if (!(await unlessMissing(stat(path)))) throw new ImageRefused(`${path} does not exist on this host; check the path`);
  const kind = source.kind === "path" ? await detect(path, job.signal) : source.kind;
  await symlink(path, join(job.work, "scratch", "source"));
  await copy([`${kind}:scratch/source${tag ? `:${tag}` : ""}`], job.work, job.signal).catch((error) => {
    throw error instanceof CopyFailed ? readFailure({ kind, path }, error.message) : error;
  });
}

async function detect(path: string, signal: AbortSignal): Promise<FileSource["kind"]> {
  const kind = await kindOfPath(path, signal).catch((error) => {
    throw error instanceof ImageRefused
      ? new ImageRefused(`${path} is not a container image: ${error.message}`)
      : error;
  });
  if (kind) return kind;
  throw new ImageRefused(`${path} is not a container image; give an OCI layout, or what "docker save" writes`);
}
