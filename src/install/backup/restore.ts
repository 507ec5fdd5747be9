// Makes this machine what one host was when a backup was taken. All of the backup is read and checked before anything is
// replaced, and a restore that was cut short is finished by running it again.

import { mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { type Setup, setup } from "../../cache/setup.ts";
import { unpackRecord } from "../../image/backed-up-disk.ts";
import { flagWords } from "../../kube/client/flags.ts";
import { loadKubeconfig, renderKubeconfig } from "../../kube/client/kubeconfig.ts";
import { ETCD_FILE, HOST_FILE, hostPath, type JoinedHost } from "../../protocol/backup/contents.ts";
import { dataBytesOf } from "../../protocol/backup/records.ts";
import { unlessMissing } from "../../system/errors.ts";
import { exists, flush, flushTree, listFolder, readJson, readText, writeAtomic } from "../../system/files.ts";
import { agentKubeconfig, cacheFolder, type Home, type HomeConfig, readHomeConfig } from "../../system/home.ts";
import { isPortFree } from "../../system/ports.ts";
import type { Progress } from "../../system/progress.ts";
import { roughBytes } from "../../system/quantity.ts";
import { etcdMember } from "../home/components.ts";
import { openConfig, saveConfig } from "../home/config.ts";
import { stopComponents } from "../home/down.ts";
import { refuseForegroundAgent } from "../home/foreground.ts";
import { AUTHORITY_FILES } from "../home/pki.ts";
import { withSupervisor } from "../home/units.ts";
import { bringUp, markRestoring } from "../home/up.ts";
import { asRefusal, type Manifest, OBJECTS_FILE, OMISSIONS_FILE, type Origin, readArchive } from "./archive.ts";
import { isGzip, unpackFormatOne } from "./format-one.ts";
import { type HostData, hasDisk, placeHostData, prepareHostData, restoreEtcd } from "./host-data.ts";
import { withSecretScratch } from "./scratch.ts";

export interface RestoreOptions {
  /** By default the home's own host, or for an empty home the one that has the control plane. */
  host?: string;
  /** This machine's address, and the API server's URL, where they are not as they were. */
  listen?: string;
  server?: string;
}

export interface Restored {
  manifest: Manifest;
  config: HomeConfig;
  /** How many disks were put back. */
  disks: number;
  omissions: string[];
}

interface Unpacked extends HostData, RestoreOptions {
  name: string;
  manifest: Manifest;
  progress: Progress;
}

export async function restoreHost(
  home: Home,
  origin: Origin & { path?: string },
  options: RestoreOptions,
  progress: Progress,
): Promise<Restored> {
  const tools: Setup = await setup(cacheFolder(), progress);
  process.umask(0o077);
  if (options.listen) await isPortFree(0, options.listen);
  return withSecretScratch(home, progress, async (staging) => {
    const kept = await readHomeConfig(home);
    const asked = options.host ?? (kept?.joined ? kept.hostName : undefined);
    progress("Checking the backup");
    const isFormatOne = origin.path !== undefined && (await isGzip(origin.path));
    const manifest = await (isFormatOne
      ? unpackFormatOne(origin.path ?? "", staging)
      : unpack(origin, { home, staging, asked }, progress));
    const hostName = chooseHost(origin.name, manifest, asked);
    const unpacked = { ...options, home, staging, hostName, tools, manifest, progress, name: origin.name };
    const omissions = (await readJson<string[]>(join(staging, OMISSIONS_FILE))) ?? [];
    const done = await (hostName === manifest.hostName
      ? restoreFirstHost(unpacked, kept)
      : restoreJoinedHost(unpacked, kept));
    return { manifest, omissions, ...done };
  }).catch((error) => Promise.reject(asRefusal(origin.name, error)));
}

function chooseHost(name: string, { hostName, hosts }: Manifest, asked: string | undefined): string {
  const chosen = asked ?? hostName;
  if (chosen && [hostName, ...hosts].includes(chosen)) return chosen;
  const others = hosts.join(", ") || "none";
  if (chosen) throw new Error(`${name} has no data of host "${chosen}"; the hosts that it has are: ${others}`);
  throw new Error(
    `${name} holds no control plane; add --host with one of its hosts (${others}), or make its VMs again with --vm or --all-vms`,
  );
}

/** Keeps only what this home lacks. Which images that needs is known only afterwards. */
function unpack(
  origin: Origin,
  { home, staging, asked }: { home: Home; staging: string; asked?: string },
  progress: Progress,
): Promise<Manifest> {
  return readArchive(origin, async (manifest, records) => {
    const hostName = chooseHost(origin.name, manifest, asked);
    async function isWanted(path: string): Promise<boolean> {
      const [top, name = "", part, id = ""] = path.split("/");
      if (top === "images") return !(await exists(join(home.images, name)));
      if (top !== "hosts") return path !== OBJECTS_FILE;
      return name === hostName && !(part === "disks" && (await hasDisk(home, id)));
    }
    let bytes = 0;
    for await (const record of records) {
      bytes += dataBytesOf(record.header);
      progress(`Reading the backup (${roughBytes(bytes)})`);
      if (await isWanted(record.header.path)) await unpackRecord(record, staging);
    }
    return manifest;
  });
}

function ofAnother(name: string): Error {
  return new Error(`${name} is a backup of another installation; restore it with HEARTH_HOME set to an empty folder`);
}

/** Replaces the control plane's objects and starts hearth, with every host held. Guests are not touched. */
async function restoreFirstHost(
  unpacked: Unpacked,
  kept: HomeConfig | undefined,
): Promise<Pick<Restored, "config" | "disks">> {
  const { home, staging, hostName, tools, manifest, progress, listen } = unpacked;
  const authority = await readText(join(home.pki, "ca.crt"));
  if (kept?.joined || (authority && authority !== (await readText(join(staging, "ca.crt")))))
    throw ofAnother(unpacked.name);
  // A new home gets an id of its own, since the one that was backed up may still be on this machine.
  const opened = await openConfig(home, { hostName });
  // It listens only where it is told to, so that a trial of a backup is never taken for the original.
  const port =
    listen && !opened.address && manifest.port && (await isPortFree(manifest.port, listen))
      ? manifest.port
      : opened.ports.apiserver;
  const config = { ...opened, address: listen ?? opened.address, ports: { ...opened.ports, apiserver: port } };
  await restoreEtcd(ETCD_FILE, flagWords({ ...etcdMember(config), "data-dir": "data" }), staging);
  await prepareHostData(unpacked, progress);

  progress("Stopping hearth");
  await withSupervisor(home, config, (supervisor) => stopComponents(config, supervisor));
  await markRestoring(home);
  await mkdir(home.pki, { recursive: true });
  for (const name of AUTHORITY_FILES)
    await writeAtomic(join(home.pki, name), (await readText(join(staging, name))) ?? "");
  const disks = await placeHostData(unpacked);
  await mkdir(home.replaced, { recursive: true });
  await flushTree(join(staging, "data"));
  await unlessMissing(rename(home.etcd, join(home.replaced, `etcd-${new Date().toISOString()}`)));
  await rename(join(staging, "data"), home.etcd);
  await flush(home.root);
  return { config: (await bringUp(home, config, tools, progress)).config, disks };
}

/** An empty home also gets the host's keys, so it is that host again without a token. The objects are not touched. */
async function restoreJoinedHost(
  unpacked: Unpacked,
  kept: HomeConfig | undefined,
): Promise<Pick<Restored, "config" | "disks">> {
  const { home, staging, hostName, tools, progress, listen, server } = unpacked;
  const own = join(staging, hostPath(hostName));
  const host = await readJson<JoinedHost>(join(own, HOST_FILE));
  if (!host) throw new Error(`${unpacked.name} lacks host "${hostName}", which could not be reached when it was taken`);
  if (kept && (!kept.joined || kept.hostName !== hostName))
    throw new Error(
      `${home.root} is host "${kept.hostName}"; restore host "${hostName}" with HEARTH_HOME set to an empty folder`,
    );
  const saved = host.kubeconfig ? undefined : await loadKubeconfig(agentKubeconfig({ ...home, pki: join(own, "pki") }));
  const isMember = await exists(agentKubeconfig(home));
  if (saved && isMember && (await loadKubeconfig(agentKubeconfig(home))).ca !== saved.ca)
    throw ofAnother(unpacked.name);
  const address = listen ?? kept?.address ?? host.address;
  await isPortFree(0, address).catch(() =>
    Promise.reject(new Error(`${address} is not an address of this machine; give --listen`)),
  );
  await refuseForegroundAgent(home);
  const opened = await openConfig(home, { hostName, joined: true });
  const config = { ...opened, address, external: host.external, kubeconfig: opened.kubeconfig ?? host.kubeconfig };
  await prepareHostData(unpacked, progress);

  await withSupervisor(home, config, (supervisor) => stopComponents(config, supervisor));
  await saveConfig(home, config);
  const disks = await placeHostData(unpacked);
  await mkdir(home.pki, { recursive: true });
  const credential = agentKubeconfig(home);
  // The credential goes last, since it marks the home as a member.
  for (const file of isMember ? [] : await listFolder(join(own, "pki"))) {
    if (join(home.pki, file) !== credential) await rename(join(own, "pki", file), join(home.pki, file));
  }
  await flushTree(home.pki);
  // An agent that brings its own credential is started by whoever provides that.
  if (!saved) return { config, disks };
  const connection = isMember ? await loadKubeconfig(credential) : saved;
  await writeAtomic(credential, renderKubeconfig({ ...connection, server: server ?? connection.server }));
  return { config: (await bringUp(home, config, tools, progress)).config, disks };
}
