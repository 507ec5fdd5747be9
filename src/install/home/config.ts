import { randomBytes } from "node:crypto";
import { chmod, mkdir } from "node:fs/promises";
import { detectBackend } from "../../supervisor/backends.ts";
import { hasCode } from "../../system/errors.ts";
import { exists, writeAtomic } from "../../system/files.ts";
import { COMPONENTS, HOME_VERSION, type Home, type HomeConfig, readHomeConfig } from "../../system/home.ts";
import { withLock } from "../../system/lock.ts";
import { pickPort } from "../../system/ports.ts";
import type { Progress } from "../../system/progress.ts";
import { RELEASE, refuseDowngrade } from "../../system/release.ts";
import { PORTS_OF } from "./components.ts";

/** Runs `work` while no other command is changing this home. */
export async function withHomeLock<T>(home: Home, progress: Progress, work: () => Promise<T>): Promise<T> {
  for (;;) {
    await mkdir(home.root, { recursive: true, mode: 0o700 }).catch((error) => {
      throw new Error(`can't make ${home.root} (${error.code}); set HEARTH_HOME to a folder of your own`);
    });
    let began = false;
    const begin = (): Promise<T> => {
      began = true;
      return work();
    };
    try {
      return await withLock(home.lock, begin, () => progress("Waiting for another hearth command to finish"));
    } catch (error) {
      // A purge took the folder away while this command waited.
      if (began || !hasCode(error, "ENOENT")) throw error;
    }
  }
}

/** Reads the home's choices, in this release's format, or makes them if it is new. */
export async function openConfig(
  home: Home,
  identity: Partial<Pick<HomeConfig, "hostName" | "joined">>,
): Promise<HomeConfig> {
  const kept = await readHomeConfig(home);
  refuseDowngrade(home.root, kept?.release);
  if (kept && identity.hostName && identity.hostName !== kept.hostName) {
    throw new Error(`this installation's host is named "${kept.hostName}", and can't be renamed; leave out --name`);
  }
  if (!kept) await refuseOccupied(home);
  await chmod(home.root, 0o700);
  if (kept) return { ...kept, version: HOME_VERSION, release: RELEASE };

  const taken = new Set<number>();
  const ports = {} as HomeConfig["ports"];
  for (const name of COMPONENTS.flatMap((component) => PORTS_OF[component])) ports[name] = await pickPort(taken);
  const id = randomBytes(4).toString("hex");
  const hostName = identity.hostName ?? "local";
  const config = {
    version: HOME_VERSION,
    release: RELEASE,
    id,
    hostName,
    supervisor: await detectBackend(),
    ports,
    kit: "",
    joined: identity.joined,
  };
  await saveConfig(home, config);
  return config;
}

export function saveConfig(home: Home, config: HomeConfig): Promise<void> {
  return writeAtomic(home.config, `${JSON.stringify(config, null, 2)}\n`);
}

/** A purge removes everything that bears one of the home's names, so none of them may be someone else's. */
async function refuseOccupied(home: Home): Promise<void> {
  for (const path of Object.values(home)) {
    if (path === home.root || path === home.lock || !(await exists(path))) continue;
    throw new Error(`${path} exists, but ${home.root} is not a hearth home; set HEARTH_HOME to an empty folder`);
  }
}
