import { BackupSchedules } from "../../api/kinds.ts";
import { OBJECT_NAME } from "../../api/names.ts";
import { openSession } from "../../client/session.ts";
import type { Origin } from "../../install/backup/archive.ts";
import { repositorySource } from "../../install/backup/backup.ts";
import { fileOrigin } from "../../install/backup/file.ts";
import { isGzip } from "../../install/backup/format-one.ts";
import { type Repository, repositoryOrigin } from "../../install/backup/restic.ts";
import { type RestoreOptions, restoreHost } from "../../install/backup/restore.ts";
import { restoreAllVMs, restoreOneVM } from "../../install/backup/restore-vms.ts";
import { homeAt, readHomeConfig } from "../../system/home.ts";
import { printable, withProgress } from "../output/progress.ts";
import { EXIT, UsageError } from "../usage.ts";
import { chooseRepository, type RepositoryOptions } from "./backup.ts";
import { checkListenAddress } from "./installation.ts";
import { printList, printSettling } from "./recovery.ts";

interface Options extends RepositoryOptions, RestoreOptions {
  id?: string;
  vm?: string;
  as?: string;
  allVms?: boolean;
  timeout: number;
}

export async function restoreCommand(file: string | undefined, options: Options): Promise<void> {
  const makesVMs = options.vm !== undefined || options.allVms;
  checkUsage(file, options);
  const repository = await chooseRepository(file, options);
  const origin: Origin & { path?: string } = await (repository
    ? chooseBackup(repository, options)
    : fileOrigin(file as string));
  if (!makesVMs) return restoreThisHost(origin, options);
  if (origin.path && (await isGzip(origin.path)))
    throw new Error(`${file} is not a backup that holds disks; if you compressed one, gunzip it first`);
  await restoreVMs(origin, options);
}

async function chooseBackup(repository: Repository, options: Options): Promise<Origin> {
  const ownSource = options.kubeconfig
    ? await repositorySource({ session: await openSession(options) })
    : (await readHomeConfig(homeAt()))?.id;
  const origin = await repositoryOrigin(repository, { id: options.id, ownSource });
  const { id, time, source } = origin.chosen;
  console.error(`Using backup ${id} of ${new Date(time).toISOString()}, from installation ${source}.`);
  return origin;
}

function checkUsage(file: string | undefined, { vm, as, allVms, id, kubeconfig, listen, server }: Options): void {
  if (as !== undefined && vm === undefined) throw new UsageError("--as goes with --vm");
  if (as !== undefined && !(OBJECT_NAME.test(as) && as.length <= 63))
    throw new UsageError(
      `a VM's name must be up to 63 lower-case letters, digits, dots and inner hyphens, but is "${as}"`,
    );
  if (id && file !== undefined) throw new UsageError("--id goes with --repo");
  if (kubeconfig && vm === undefined && !allVms)
    throw new UsageError("without --vm or --all-vms this command works on HEARTH_HOME, and takes no --kubeconfig");
  if (listen !== undefined) checkListenAddress(listen);
  if (server !== undefined && !(server.startsWith("https://") && URL.canParse(server)))
    throw new UsageError(`--server must be like https://192.0.2.1:6443, but is "${server}"`);
}

async function restoreThisHost(origin: Origin, options: Options): Promise<void> {
  const { manifest, config, disks, omissions } = await withProgress((progress) =>
    restoreHost(homeAt(), origin, options, progress),
  );
  const data = `${disks} missing ${disks === 1 ? "disk" : "disks"}`;
  printList("The backup lacks:", omissions.map(printable));
  if (config.joined) {
    const next = config.kubeconfig ? ' Start its agent with "hearth agent".' : "";
    return console.log(`Restored ${data} of host "${config.hostName}", as of ${manifest.createdAt}.${next}`);
  }
  console.log(
    `Restored the objects of ${manifest.createdAt}, and ${data}. Nothing starts or is collected on a host until it is settled.`,
  );
  const others = manifest.hosts.filter((name) => name !== config.hostName);
  if (others.length > 0) {
    const isMoved = config.address !== manifest.address || config.ports.apiserver !== manifest.port;
    const server = isMoved ? ` --server https://${config.address ?? "ADDRESS"}:${config.ports.apiserver}` : "";
    const listening = config.address ? "" : ', after "hearth up --listen ADDRESS" here,';
    printList(
      `\nTo bring another host back, run this${listening} on its machine with the same backup:`,
      others.map((name) => `hearth restore ... --host ${name}${server}`),
    );
  }
  const schedules = (await (await openSession({})).api.list(BackupSchedules)).items;
  printList(
    "\nThese go on backing up once the hosts are settled. If this is only a trial, delete them first:",
    schedules.map(({ metadata, spec }) => `backupschedule ${metadata.name}, to ${printable(spec.repository)}`),
  );
  await printSettling();
}

async function restoreVMs(origin: Origin, options: Options): Promise<void> {
  const { vm, as = vm, host } = options;
  const session = await openSession(options);
  const signal = AbortSignal.timeout(Math.min(options.timeout * 1000, 2 ** 31 - 1));
  if (vm !== undefined && as !== undefined) {
    const { spec, status } = await withProgress((progress) =>
      restoreOneVM({ session, origin, host, progress, signal }, vm, as),
    );
    console.log(`VM "${as}" has the disks that "${vm}" had.`);
    for (const { name, copyOf } of status?.ownVolumes ?? []) {
      console.log(`Its "${copyOf}" is the backup's copy, Volume "${name}", and will be deleted with the VM.`);
      console.log(`To give it an existing Volume "${copyOf}" in its place, add that name to its spec.volumes.`);
    }
    for (const { path } of spec.mounts?.filter(({ folder }) => folder) ?? [])
      console.log(
        `No backup has the shared folder at ${path}. If the VM waits for it, use "hearth set ${as} --mount FOLDER:${path}".`,
      );
    return;
  }
  const { made, lacking } = await withProgress((progress) =>
    restoreAllVMs({ session, origin, host, progress, signal }),
  );
  if (made.length === 0) console.log("Nothing was made.");
  printList("Made:", made);
  if (lacking.length === 0) return;
  console.error(["hearth: the backup has no disks for:", ...lacking].join("\n  "));
  process.exitCode = EXIT.failed;
}
