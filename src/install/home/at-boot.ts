import { bootUnitName, disableAtBoot, enableAtBoot } from "../../supervisor/systemd/at-boot.ts";
import { proxyEnvironment } from "../../system/download/proxy.ts";
import { exists, writeAtomic } from "../../system/files.ts";
import { cacheFolder, type HomeConfig, unitPrefix } from "../../system/home.ts";
import { type Installed, inheritedEnvironment } from "./components.ts";

export async function requireSystemd(): Promise<void> {
  if (await exists("/run/systemd/system")) return;
  throw new Error('--at-boot needs systemd, which does not run here; have your init system run "hearth up"');
}

/** The unit names the home's current build, so every `hearth up` writes it again. */
export async function startAtBoot({ home, config, command }: Installed): Promise<void> {
  // Every user can read a unit, and a proxy's URL may hold a password.
  const proxies = Object.entries(proxyEnvironment()).map(
    ([name, value]) => `${name}='${value.replaceAll("'", "%27")}'\n`,
  );
  await writeAtomic(home.bootEnvironment, proxies.join(""), 0o600);
  await enableAtBoot({
    name: bootUnitName(unitPrefix(config)),
    argv: [process.execPath, `--env-file=${home.bootEnvironment}`, command, "up"],
    trialArgv: [process.execPath, command, "--version"],
    stopArgv: [process.execPath, command, "down"],
    env: { ...inheritedEnvironment(home), HEARTH_CACHE: cacheFolder() },
  });
}

export function stopStartingAtBoot(config: HomeConfig): Promise<void> {
  return disableAtBoot(bootUnitName(unitPrefix(config)));
}
