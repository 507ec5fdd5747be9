import { resolve } from "node:path";
import type { Writable } from "node:stream";
import { BackupSchedules, Secrets, secretData } from "../../api/kinds.ts";
import { API_VERSION, keyFor } from "../../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../api/names.ts";
import { EVERY_SECONDS } from "../../api/v1alpha1/backup-schedule.ts";
import { setup } from "../../cache/setup.ts";
import { openSession, type Session, sessionOver } from "../../client/session.ts";
import {
  type BackupReport,
  installationUID,
  repositorySource,
  requireControlPlane,
  tellHosts,
  writeBackup,
} from "../../install/backup/backup.ts";
import { saveToFile } from "../../install/backup/file.ts";
import {
  checkRepository,
  forgetOld,
  listBackups,
  type Repository,
  repositoryAt,
  saveToRepository,
} from "../../install/backup/restic.ts";
import { isApiError } from "../../kube/client/api.ts";
import { apply } from "../../kube/client/apply.ts";
import { podConnection } from "../../kube/client/pod.ts";
import { createTransport } from "../../kube/client/transport.ts";
import { cacheFolder, homeAt } from "../../system/home.ts";
import type { Progress } from "../../system/progress.ts";
import { roughBytes } from "../../system/quantity.ts";
import { findProgram } from "../../system/run.ts";
import { printable, withProgress } from "../output/progress.ts";
import { table } from "../output/table.ts";
import { EXIT, type GlobalOptions, UsageError } from "../usage.ts";

const SCHEDULE = "default";
const SCHEDULE_SECRET = "backup";
const S3_SETTINGS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_DEFAULT_REGION"];

export interface RepositoryOptions extends GlobalOptions {
  repo?: string;
  passwordFile?: string;
}

interface BackupOptions extends RepositoryOptions {
  disks: boolean;
  keep?: number;
  every?: number;
  quiet?: boolean;
  inPod?: boolean;
}

/** Undefined where the backup is in a file. */
export async function chooseRepository(
  file: string | undefined,
  options: RepositoryOptions,
): Promise<Repository | undefined> {
  const { repo, passwordFile } = options;
  if ((file === undefined) === (repo === undefined)) throw new UsageError("give either a file or --repo");
  if (file === "-") throw new UsageError("a backup can't go through standard input or output; name a file");
  if (repo === undefined && passwordFile)
    throw new UsageError("--password-file goes with --repo; a backup in a file is not encrypted");
  if (repo === undefined) return undefined;
  if (/^(?!s3:)[a-z0-9]+:/.test(repo))
    throw new UsageError(`--repo must be a folder or s3:URL/BUCKET, but is "${repo}"`);
  const repository = await repositoryAt(repo.startsWith("s3:") ? repo : resolve(repo), passwordFile);
  await ensureTools();
  return repository;
}

/** A machine that only runs a manager, or only has a kubeconfig, has no tree yet. */
async function ensureTools(): Promise<void> {
  if (!findProgram("restic")) await withProgress((progress) => setup(cacheFolder(), progress));
}

export async function backupCommand(file: string | undefined, options: BackupOptions): Promise<void> {
  const { keep, every, disks: withDisks } = options;
  if (file !== undefined && (keep || every)) throw new UsageError("--keep and --every go with --repo");
  if (every && (every < EVERY_SECONDS.least || every > EVERY_SECONDS.most))
    throw new UsageError("--every must be from 10s to 366d");
  if (!withDisks && file === undefined) throw new UsageError("--no-disks goes with a file");
  const repository = await chooseRepository(file, options);
  const pod = options.inPod ? await podConnection() : undefined;
  const home = options.kubeconfig || pod ? undefined : homeAt();
  if (home) await requireControlPlane(home);
  const session = pod ? sessionOver(pod) : await openSession(options);
  if (repository && every) return schedule(session, repository, { everySeconds: every, keep });

  let report: BackupReport | undefined;
  async function save(progress: Progress): Promise<string> {
    const write = async (output: Writable): Promise<BackupReport> => {
      report = await writeBackup({ session, home, withDisks, progress }, output);
      return report;
    };
    if (!repository) {
      const path = await saveToFile(file as string, { installation: await installationUID(session), withDisks }, write);
      await tellHosts(session, report?.wholeHosts ?? []);
      return `${path === resolve(file as string) ? file : path}. It is not encrypted, so keep it secret`;
    }
    const source = await repositorySource({ session, home });
    const addedBytes = await saveToRepository(repository, source, write);
    await tellHosts(session, report?.wholeHosts ?? []);
    if (keep) await forgetOld(repository, source, keep, progress);
    return `${repository.location}, which grew by ${roughBytes(addedBytes)}`;
  }
  const place = await (options.quiet ? save(() => {}) : withProgress(save));

  const { omissions = [], unfrozen = [] } = report ?? {};
  const held = `${home ? "the objects and keys" : "the VMs' objects"}${withDisks ? ", and the disks," : ""}`;
  console.log(`Saved ${held} to ${place}.`);
  for (const disk of unfrozen)
    console.error(`Warning: ${disk} is as a power cut would leave it, since its guest could not be frozen.`);
  if (omissions.length === 0) return;
  console.error(["hearth: the backup lacks:", ...omissions.map(printable)].join("\n  "));
  process.exitCode = EXIT.failed;
}

async function schedule(
  { api, connection }: Session,
  repository: Repository,
  { everySeconds, keep }: { everySeconds: number; keep?: number },
): Promise<void> {
  const { location, password } = repository;
  // A schedule that works must not be given a wrong password or keys.
  await checkRepository(repository);
  const earlier = await api.get(BackupSchedules, keyFor(SCHEDULE));
  const keys = location.startsWith("s3:")
    ? S3_SETTINGS.flatMap((name) => (process.env[name] ? [[name, process.env[name]]] : []))
    : [];
  const transport = createTransport(connection);
  await apply(transport, {
    apiVersion: Secrets.apiVersion,
    kind: Secrets.kind,
    metadata: { name: SCHEDULE_SECRET, namespace: SYSTEM_NAMESPACE },
    data: secretData({ RESTIC_PASSWORD: password, ...Object.fromEntries(keys) }),
  });
  await apply(transport, {
    apiVersion: API_VERSION,
    kind: BackupSchedules.kind,
    metadata: { name: SCHEDULE },
    spec: { repository: location, secret: SCHEDULE_SECRET, everySeconds, keep: keep ?? earlier?.spec.keep },
  });
  // The manager does not watch the Secret. Without this it would try the new one only at its next retry.
  const failing = earlier?.status?.failure ? await api.get(BackupSchedules, keyFor(SCHEDULE)) : undefined;
  if (failing)
    await api
      .replaceStatus(BackupSchedules, { ...failing, status: { ...failing.status, attemptedGeneration: undefined } })
      .catch((error) => isApiError(error, "Conflict") || Promise.reject(error));
  console.log(`The manager now backs up to ${location}. "hearth get backupschedules" shows how that goes.`);
}

export async function listBackupsCommand(options: RepositoryOptions): Promise<void> {
  if (!options.repo) throw new UsageError("give --repo");
  const backups = await listBackups((await chooseRepository(undefined, options)) as Repository);
  const rows = backups.map(({ id, time, source, isComplete }) => [
    id,
    new Date(time).toISOString(),
    isComplete ? "yes" : "no",
    source,
  ]);
  console.log(table([["ID", "TIME", "COMPLETE", "INSTALLATION"], ...rows]));
}
