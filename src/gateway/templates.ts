// A template is a Pool, a Snapshot or a MachineImage of that name. "base" is a Snapshot that is made on first use.

import { MachineImages, Pools, Snapshots, VirtualMachines } from "../api/kinds.ts";
import { isDeleting, isReady, keyFor } from "../api/meta.ts";
import { OBJECT_NAME } from "../api/names.ts";
import type { CreateOptions, Hearth } from "../client/hearth.ts";
import { type Api, isApiError } from "../kube/client/api.ts";
import { GatewayError } from "./errors.ts";
import { recordOf } from "./record.ts";

const BASE = "base";
const BASE_IMAGE = "sandbox";
const BASE_DISK = "10Gi";
/** The image is built without root, so owners and modes are set here. Running the tools as root lets Python cache their compiled modules. */
const FINISH_BASE = [
  "chown user:user /home/user",
  "chmod 4755 /usr/bin/sudo",
  "chmod 440 /etc/sudoers",
  "python3 -c 'import http.server, json, subprocess'",
  "pip install --help >/dev/null",
  "git --version",
  "sudo true",
].join(" && ");

export interface Template {
  options: Pick<CreateOptions, "pool" | "spec">;
  /** The variables of the sandbox that a Snapshot is of. */
  env?: Record<string, string>;
}

export class Templates {
  readonly #report: (message: string) => void;
  /** By namespace. The work goes on if its first caller gives up. */
  readonly #making = new Map<string, Promise<void>>();

  constructor(report: (message: string) => void) {
    this.#report = report;
  }

  async resolve(hearth: Hearth, name: string): Promise<Template> {
    const found = await findTemplate(hearth, name);
    if (found) return found;
    if (name !== BASE)
      throw new GatewayError(
        404,
        `template "${name}" was not found; a template is a Pool, a Snapshot or a MachineImage`,
      );
    const { namespace } = hearth;
    const making = this.#making.get(namespace) ?? this.#makeBase(hearth).finally(() => this.#making.delete(namespace));
    this.#making.set(namespace, making);
    await making;
    return { options: { spec: { fromSnapshot: BASE } } };
  }

  async #makeBase(hearth: Hearth): Promise<void> {
    let last = "";
    const onProgress = (message: string): void => {
      if (message !== last) this.#report(`making template "${BASE}" in ${hearth.namespace}: ${message}`);
      last = message;
    };
    const isReadable = (await hasImage(hearth.api, BASE_IMAGE)) !== undefined;
    if (isReadable && !isReady(await hearth.api.get(MachineImages, keyFor(BASE_IMAGE))))
      await hearth.importImage(BASE_IMAGE, { builtin: "sandbox" }, { onProgress });
    const vm = await hearth.run({
      generateName: `${BASE}-`,
      ephemeral: true,
      spec: { image: BASE_IMAGE, disk: BASE_DISK },
      onProgress,
    });
    try {
      const { exitCode, stderr } = await vm.exec(["sh", "-c", FINISH_BASE]);
      if (exitCode !== 0) throw new Error(`template "${BASE}" could not be made: ${stderr.trim()}`);
      // Another gateway may have been quicker.
      await vm
        .snapshot(BASE, { onProgress })
        .catch((error) => isApiError(error, "AlreadyExists") || Promise.reject(error));
    } finally {
      await hearth.api.delete(VirtualMachines, vm.object);
      vm.delete().catch(() => {});
    }
  }
}

/** Whether a new Snapshot of this name would hide a template, or be hidden by one. */
export async function isTemplateName({ api, namespace }: Hearth, name: string): Promise<boolean> {
  const found = await Promise.all([
    api.get(Pools, keyFor(name, namespace)),
    api.get(Snapshots, keyFor(name, namespace)),
    hasImage(api, name),
  ]);
  return name === BASE || found.some(Boolean);
}

export async function findTemplate({ api, namespace }: Hearth, name: string): Promise<Template | undefined> {
  if (!OBJECT_NAME.test(name)) return undefined;
  const [pool, snapshot] = await Promise.all([
    api.get(Pools, keyFor(name, namespace)),
    api.get(Snapshots, keyFor(name, namespace)),
  ]);
  if (pool && !isDeleting(pool)) return { options: { pool: name } };
  if (snapshot && !isDeleting(snapshot))
    return { options: { spec: { fromSnapshot: name } }, env: recordOf(snapshot).env };
  // Where images can't be read, the VM says whether there is one.
  return ((await hasImage(api, name)) ?? name !== BASE) ? { options: { spec: { image: name } } } : undefined;
}

/** Undefined for a user who may not read images, and in a workspace of kcp, which lacks that kind. */
function hasImage(api: Api, name: string): Promise<boolean | undefined> {
  return api
    .get(MachineImages, keyFor(name))
    .then(Boolean, (error) => (isApiError(error, "Forbidden", "NotServed") ? undefined : Promise.reject(error)));
}
