import { copyFile, mkdir, rename, stat, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isHostName } from "../../api/names.ts";
import { setup } from "../../cache/setup.ts";
import { plainFilePath } from "../../system/destination.ts";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { flush, inScratch, publish, readJson, readText, writeAtomic } from "../../system/files.ts";
import { cacheFolder, type Home, readHomeConfig, requireFirstHost } from "../../system/home.ts";
import { removingIfKilled } from "../../system/janitor.ts";
import type { Progress } from "../../system/progress.ts";
import { run } from "../../system/run.ts";
import { etcdMember, withFlags } from "./components.ts";
import { openConfig, withHomeLock } from "./config.ts";
import { stopComponents } from "./down.ts";
import { askHealth } from "./health.ts";
import { AUTHORITY_FILES } from "./pki.ts";
import { etcdctl } from "./store.ts";
import { withSupervisor } from "./units.ts";
import { bringUp, markRestoring } from "./up.ts";

const BACKUP_VERSION = 1;
const MANIFEST = "backup.json";
const SNAPSHOT = "etcd.db";
const MEMBERS = [MANIFEST, SNAPSHOT, ...AUTHORITY_FILES];

interface BackupManifest {
  version: number;
  hostName: string;
  createdAt: string;
}

/** Writes the control plane's objects and keys as a gzipped tar that only its owner can read. Disks are not in it. */
export async function backup(home: Home, file: string, progress: Progress): Promise<void> {
  const config = await requireFirstHost(home);
  if (!(await askHealth(home, config, "etcd"))) throw new Error('etcd is not running; run "hearth up" first');
  const target = await plainFilePath(file);
  if ((await unlessMissing(stat(target)))?.size) {
    await run("tar", ["--force-local", "--occurrence", "-tzf", target, MANIFEST]).catch(() => {
      throw new Error(`${file} exists, and is not an earlier backup; choose another name`);
    });
  }
  await withSecretScratch(home, progress, async (scratch) => {
    progress("Taking a snapshot of etcd");
    await etcdctl(home, config, ["snapshot", "save", join(scratch, SNAPSHOT)]);
    for (const name of AUTHORITY_FILES) await copyFile(join(home.pki, name), join(scratch, name));
    const manifest: BackupManifest = {
      version: BACKUP_VERSION,
      hostName: config.hostName,
      createdAt: new Date().toISOString(),
    };
    await writeFile(join(scratch, MANIFEST), JSON.stringify(manifest));
    await publish(target, (partial) =>
      removingIfKilled(partial, async () => {
        await writeFile(partial, "", { mode: 0o600 });
        await run("tar", ["--force-local", "-czf", partial, ...MEMBERS], { cwd: scratch, endsWithCaller: true });
      }),
    );
  });
}

/** Replaces the control plane's objects and starts hearth, with every host held. Guests are not touched. */
export async function restore(home: Home, file: string, progress: Progress): Promise<BackupManifest> {
  if (await readHomeConfig(home)) await requireFirstHost(home);
  const tools = await setup(cacheFolder(), progress);
  return withSecretScratch(home, progress, async (scratch) => {
    progress("Checking the backup");
    const manifest = await unpack(resolve(file), scratch);
    const authority = await readText(join(home.pki, "ca.crt"));
    if (authority && authority !== (await readText(join(scratch, "ca.crt")))) {
      throw new Error(
        `${file} is a backup of another installation; restore it with HEARTH_HOME set to an empty folder`,
      );
    }
    // A new home gets an id of its own, since the one that was backed up may still be on this machine.
    const config = await openConfig(home, { hostName: manifest.hostName });
    const [, ...flags] = withFlags("etcdutl", { ...etcdMember(config), "data-dir": "data" });
    await run("etcdutl", ["snapshot", "restore", SNAPSHOT, ...flags], { cwd: scratch, endsWithCaller: true }).catch(
      (error) => {
        throw new Error(`${file} is damaged: ${messageOf(error)}`);
      },
    );

    progress("Stopping hearth");
    await withSupervisor(home, config, (supervisor) => stopComponents(config, supervisor));
    await markRestoring(home);
    await mkdir(home.pki, { recursive: true });
    for (const name of AUTHORITY_FILES)
      await writeAtomic(join(home.pki, name), (await readText(join(scratch, name))) ?? "");
    await mkdir(home.replaced, { recursive: true });
    await unlessMissing(rename(home.etcd, join(home.replaced, `etcd-${new Date().toISOString()}`)));
    await rename(join(scratch, "data"), home.etcd);
    await flush(home.root);
    await bringUp(home, config, tools, progress);
    return manifest;
  });
}

/** Runs `work` under the home's lock, with a folder for the authority's keys that goes however this process ends. */
function withSecretScratch<T>(home: Home, progress: Progress, work: (scratch: string) => Promise<T>): Promise<T> {
  return withHomeLock(home, progress, () =>
    inScratch(home.root, (scratch) => removingIfKilled(scratch, () => work(scratch))),
  );
}

async function unpack(file: string, scratch: string): Promise<BackupManifest> {
  if (!(await unlessMissing(stat(file)))?.isFile()) throw new Error(`there is no file ${file}`);
  const extract = (names: string[]): Promise<unknown> =>
    run("tar", ["--force-local", "--no-same-owner", "-xzf", file, ...names], {
      cwd: scratch,
      endsWithCaller: true,
    }).catch((error) => {
      throw new Error(`${file} is damaged, or is not a hearth backup: ${messageOf(error)}`);
    });
  await extract([MANIFEST]);
  const manifest = await readJson<BackupManifest>(join(scratch, MANIFEST));
  if (manifest?.version !== BACKUP_VERSION) {
    throw new Error(`${file} has format ${manifest?.version}, and this hearth reads ${BACKUP_VERSION}; upgrade hearth`);
  }
  if (!isHostName(manifest.hostName ?? "")) throw new Error(`${file} is damaged: its ${MANIFEST} is not valid`);
  await extract(MEMBERS);
  return manifest;
}
