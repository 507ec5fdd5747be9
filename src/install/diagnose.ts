import { readlink, statfs } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { conditionOf } from "../api/meta.ts";
import type { HostStatus } from "../api/v1alpha1/host.ts";
import { type Finding, inspectCache } from "../cache/inspect.ts";
import { checkContact } from "../enrollment/contact.ts";
import { isKitWhole, kitFolder } from "../guest/kit/kit.ts";
import { currentTree } from "../programs/tree/cache.ts";
import { detectBackend } from "../supervisor/backends.ts";
import { unlessMissing } from "../system/errors.ts";
import { exists } from "../system/files.ts";
import { type Home, type HomeConfig, isRoot, readHomeConfig } from "../system/home.ts";
import type { Progress } from "../system/progress.ts";
import { formatBytes, GIB } from "../system/quantity.ts";
import { type AcceleratorChoice, chooseAccelerator, diagnoseOptionalVmm } from "../vmm/host.ts";
import { probePrivateNetwork } from "../vmm/launch.ts";
import { probeUser } from "../vmm/slots.ts";
import { inspectComponents, storeProblem } from "./home/health.ts";
import { withSupervisor } from "./home/units.ts";

/** Checks this machine and the home on it. */
export async function diagnose(home: Home, cache: string, progress: Progress): Promise<Finding[]> {
  progress("Checking programs");
  const findings = await inspectCache(cache);
  const config = await readHomeConfig(home);
  const { installation, reported } = await checkInstallation(home, config);
  const tree = await currentTree(cache);
  const kit = tree && (await kitFolder(cache, tree.path));
  if (kit && (await isKitWhole(kit))) {
    const user = config && probeUser(config);
    progress("Booting a test guest under KVM");
    const choice = await chooseAccelerator({ kit, record: home.accelerator, user });
    const noPrivateNetwork = await probePrivateNetwork();
    progress("Checking the optional VMM");
    findings.push(
      judgeAccelerator(choice, reported),
      judgeNetwork(noPrivateNetwork, reported),
      await diagnoseOptionalVmm(cache, { bin: home.bin, kit, accelerator: choice.accelerator, noPrivateNetwork, user }),
    );
  }
  const homeTree = await unlessMissing(readlink(home.tree));
  if (config && tree && basename(homeTree ?? "") !== tree.name) {
    const detail = 'the cache has newer packages than the installation runs; run "hearth up"';
    findings.push({ verdict: "warn", name: "updates", detail });
  }
  const supervisor: Finding = {
    verdict: "ok",
    name: "supervisor",
    detail: config?.supervisor ?? (await detectBackend()),
  };
  return [...findings, await checkSpace(home), supervisor, installation];
}

/** Guests get what the running agent found, which may differ from what this process finds. */
export function judgeAccelerator(found: AcceleratorChoice, reported: HostStatus | undefined): Finding {
  const name = "accelerator";
  const why = conditionOf(reported, "Accelerated")?.message ?? found.why;
  if ((reported?.accelerator ?? found.accelerator) === "kvm") return { verdict: "ok", name, detail: `KVM: ${why}` };
  if (found.accelerator === "tcg")
    return { verdict: "warn", name, detail: `guests are emulated, which is slow: ${why}` };
  // A user's systemd keeps the groups that it had when it started.
  const fix = isRoot() ? 'run "hearth up"' : 'run "hearth up", and if this stays, restart the machine';
  return {
    verdict: "warn",
    name,
    detail: `KVM works now, but the agent started without it and still emulates; ${fix}`,
  };
}

function judgeNetwork(found: string | undefined, reported: HostStatus | undefined): Finding {
  const name = "guest network";
  if (found) return { verdict: "warn", name, detail: `guests have no way out of this host: ${found}` };
  if (conditionOf(reported, "PrivateNetwork")?.status === "False")
    return {
      verdict: "warn",
      name,
      detail: 'private networks work now, but the agent started without them; run "hearth up"',
    };
  return { verdict: "ok", name, detail: "each guest gets a private, filtered network" };
}

async function checkSpace(home: Home): Promise<Finding> {
  const free = await freeBytes(home.root);
  const detail = `${formatBytes(free)} free for ${home.root}${free < GIB ? "; free some more" : ""}`;
  return { verdict: free < GIB ? "warn" : "ok", name: "disk space", detail };
}

/** `reported` is the status of the Host, while its agent runs. */
async function checkInstallation(
  home: Home,
  config: HomeConfig | undefined,
): Promise<{ installation: Finding; reported?: HostStatus }> {
  const finding = (verdict: Finding["verdict"], detail: string): Finding => ({ verdict, name: "installation", detail });
  if (!config) return { installation: finding("warn", `there is none in ${home.root}; run "hearth up"`) };
  const components = await withSupervisor(home, config, (supervisor) => inspectComponents(home, config, supervisor));
  const unready = components.filter(({ ready }) => !ready).map(({ name }) => name);
  const { lost, hold, status } = unready.length === 0 || config.joined ? await checkContact(home, config) : {};
  const problem = (await storeProblem(home, config)) ?? lost;
  if (problem) return { installation: finding("FAIL", problem) };
  if (components.every(({ state }) => state === "stopped"))
    return { installation: finding("warn", 'hearth is down; run "hearth up"') };
  if (unready.length > 0)
    return { installation: finding("FAIL", `not ready: ${unready.join(", ")}; run "hearth up", or read ${home.logs}`) };
  return { installation: finding(hold ? "warn" : "ok", hold ?? "every component is ready"), reported: status };
}

async function freeBytes(path: string): Promise<number> {
  if (!(await exists(path))) return freeBytes(dirname(path));
  const { bavail, bsize } = await statfs(path);
  return bavail * bsize;
}
