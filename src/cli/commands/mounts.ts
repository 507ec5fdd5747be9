// Reads --mount and --volume, and makes the objects that they call for.
import { realpath, stat } from "node:fs/promises";
import { isAbsolute, normalize } from "node:path";
import { Hosts, SharedFolders } from "../../api/kinds.ts";
import { keyFor } from "../../api/meta.ts";
import { MOUNT_PATH, RESERVED_PATH } from "../../api/mounts.ts";
import { OBJECT_NAME } from "../../api/names.ts";
import type { Mount } from "../../api/v1alpha1/guest.ts";
import type { SharedFolder } from "../../api/v1alpha1/shared-folder.ts";
import type { Hearth } from "../../client/index.ts";
import { isApiError } from "../../kube/client/api.ts";
import { unlessMissing } from "../../system/errors.ts";
import { homeAt, readHomeConfig } from "../../system/home.ts";
import { requireShareable } from "../../vmm/shared-folders.ts";
import { UsageError } from "../usage.ts";

export function guestPath(text: string, option: string): string {
  const path = text.replace(/(?<=.)\/+$/, "");
  if (MOUNT_PATH.test(path) && !RESERVED_PATH.test(path)) return path;
  throw new UsageError(
    `${option} needs an absolute path in the guest, other than /etc, /proc and the like, but got "${text}"`,
  );
}

/** Reads NAME[:PATH[:ro]]. */
export function parseVolume(text: string): { name: string; mount?: Mount } {
  const [, name = "", path, access] = /^([^:]*)(?::(.*?)(?::(ro|rw))?)?$/s.exec(text) ?? [];
  if (!OBJECT_NAME.test(name))
    throw new UsageError(
      `--volume takes a Volume's name, as NAME or NAME:PATH; to share the folder "${name}", use --mount`,
    );
  if (path === undefined) return { name };
  return { name, mount: { volume: name, path: guestPath(path, "--volume"), readOnly: access === "ro" || undefined } };
}

/** A folder that is to be mounted. It has `offer` if it is a host's path, and no SharedFolder yet. */
export interface FolderRequest {
  mount: Mount;
  offer?: { hostName: string; path: string };
}

/** Reads FOLDER:PATH[:ro], and checks it. Nothing is changed. */
export async function planMount(hearth: Hearth, text: string, host: string | undefined): Promise<FolderRequest> {
  const [, source, path, access] = /^(.+?):(\/.*?)(?::(ro|rw))?$/s.exec(text) ?? [];
  if (!source || !path)
    throw new UsageError(`--mount takes FOLDER:PATH or FOLDER:PATH:ro, such as .:/src, but got "${text}"`);
  const mount = { path: guestPath(path, "--mount"), readOnly: access === "ro" || undefined };
  if (OBJECT_NAME.test(source)) {
    const { folders = [] } = await hearth.catalog();
    if (folders.some(({ name }) => name === source)) return { mount: { ...mount, folder: source } };
    if (!(await unlessMissing(stat(source))))
      throw new Error(
        `there is no folder ${source} here, and no SharedFolder "${source}"; "hearth folder list" shows those`,
      );
  }
  return { mount, offer: await locateFolder(hearth, source, host) };
}

/** A path is this machine's, unless `host` names another. */
export async function locateFolder(
  hearth: Hearth,
  path: string,
  host: string | undefined,
): Promise<{ hostName: string; path: string }> {
  const own = await ownHostName(hearth);
  const hostName = host ?? own;
  if (!hostName)
    throw new Error("this machine is not one of the installation's hosts; name the folder's host with --host");
  if (hostName !== own) {
    if (!isAbsolute(path)) throw new UsageError(`a folder on host "${hostName}" needs an absolute path`);
    return { hostName, path: normalize(path) };
  }
  const real = await unlessMissing(realpath(path));
  if (!real) throw new Error(`there is no folder ${path}`);
  if (!(await stat(real)).isDirectory()) throw new Error(`${path} is a file; share the folder that holds it`);
  await requireShareable(real, homeAt().root);
  return { hostName, path: real };
}

/** Another installation may have a host of the same name, but hardly with the same port. */
async function ownHostName({ api }: Hearth): Promise<string | undefined> {
  const config = await readHomeConfig(homeAt()).catch(() => undefined);
  const host = await api.get(Hosts, keyFor(config?.hostName ?? "local")).catch((error) => {
    if (!isApiError(error, "Forbidden") && !isApiError(error, "NotServed")) throw error;
    throw new Error(
      'only an administrator can share a host\'s folder; "hearth folder list" shows those that are offered to you',
    );
  });
  return config && host?.status?.streamPort === config.ports.streams ? config.hostName : undefined;
}

/** Offers each new folder to this VM alone. If `use` fails, those offers are withdrawn. */
export async function withFolders<T>(
  hearth: Hearth,
  vmName: string,
  requests: FolderRequest[],
  use: (mounts: Mount[]) => Promise<T>,
): Promise<T> {
  const offered: SharedFolder[] = [];
  try {
    const mounts: Mount[] = [];
    for (const { mount, offer } of requests) {
      const spec = offer && { ...offer, readOnly: mount.readOnly, virtualMachine: `${hearth.namespace}/${vmName}` };
      const folder = spec && (await hearth.api.create(SharedFolders, { metadata: { generateName: "mount-" }, spec }));
      if (folder) offered.push(folder);
      mounts.push(folder ? { ...mount, folder: folder.metadata.name } : mount);
    }
    return await use(mounts);
  } catch (error) {
    // The manager deletes any that this misses.
    await Promise.allSettled(offered.map((folder) => hearth.api.delete(SharedFolders, folder)));
    throw error;
  }
}
