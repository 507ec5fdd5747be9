// The commands for Volumes and SharedFolders.
import { SharedFolders } from "../../api/kinds.ts";
import { connect } from "../../client/index.ts";
import { isApiError } from "../../kube/client/api.ts";
import { wholeMebibytes } from "../../system/quantity.ts";
import { table } from "../output/table.ts";
import type { GlobalOptions } from "../usage.ts";
import { waitOn } from "../waiting.ts";
import { locateFolder } from "./mounts.ts";

type Options = GlobalOptions & { timeout: number };

export async function createVolumeCommand(
  name: string,
  options: Options & { size: string; image?: string; host?: string; deleteWith?: string },
): Promise<void> {
  const { size, image, host: hostName } = options;
  const hearth = await connect(options);
  const deleteWith = options.deleteWith ? (await hearth.get(options.deleteWith)).object : undefined;
  await waitOn(
    name,
    options.timeout,
    async (wait) => void (await hearth.createVolume(name, { size, image, hostName, deleteWith, ...wait })),
    "Volume",
  ).catch((error) => {
    throw isApiError(error, "AlreadyExists")
      ? new Error(`Volume "${name}" already exists; choose another name`)
      : error;
  });
  console.log(`Volume "${name}" is made. Try: hearth set ${options.deleteWith ?? "VM"} --volume ${name}:/mnt/${name}`);
}

export async function growVolumeCommand(name: string, options: Options & { size: string }): Promise<void> {
  const hearth = await connect(options);
  let outcome = `Volume "${name}" has ${options.size}.`;
  await waitOn(
    name,
    options.timeout,
    async (wait) => {
      const { status } = await hearth.growVolume(name, options.size, wait);
      if ((status?.sizeBytes ?? Number.POSITIVE_INFINITY) < wholeMebibytes(options.size))
        outcome = `Volume "${name}" grows when VM "${status?.holder}" is restarted or resumed.`;
    },
    "Volume",
  );
  console.log(outcome);
}

export async function shareFolderCommand(
  name: string,
  path: string,
  options: GlobalOptions & { host?: string; readOnly?: boolean; with?: string[] },
): Promise<void> {
  const hearth = await connect(options);
  const namespaces = options.with ?? [hearth.namespace];
  const spec = { ...(await locateFolder(hearth, path, options.host)), readOnly: options.readOnly, namespaces };
  await hearth.api.create(SharedFolders, { metadata: { name }, spec });
  console.log(
    `SharedFolder "${name}" is offered to ${namespaces.join(", ")}. Try: hearth run NAME --mount ${name}:/mnt/${name}`,
  );
}

export async function listFoldersCommand(options: Options): Promise<void> {
  const { folders = [] } = await (await connect(options)).catalog({
    signal: AbortSignal.timeout(options.timeout * 1000),
  });
  if (folders.length === 0) return console.error("No folder is offered to this namespace.");
  const rows = folders.map(({ name, hostName, readOnly }) => [name, hostName, readOnly ? "read-only" : "read-write"]);
  console.log(table([["NAME", "HOST", "ACCESS"], ...rows]));
}
