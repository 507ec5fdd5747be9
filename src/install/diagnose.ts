import { statfs } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Accelerator } from "../agent/microvm/driver.ts";
import { lacking, type ProbeHost, probeFirecracker } from "../agent/microvm/firecracker/probe.ts";
import { probePrivateNetwork } from "../agent/microvm/launch.ts";
import { chooseAccelerator } from "../agent/microvm/qemu/kvm-probe.ts";
import { slotUser } from "../agent/microvm/slots.ts";
import { detectBackend } from "../agent/process/backends.ts";
import { formatBytes, GIB } from "../api/quantity.ts";
import { exists } from "../system/files.ts";
import { type Home, isRoot, readHomeConfig } from "../system/home.ts";
import type { Progress } from "../system/progress.ts";
import { checkContact } from "./fleet/contact.ts";
import { inspectComponents } from "./home/health.ts";
import { withSupervisor } from "./home/units.ts";
import { isKitWhole, kitFolder } from "./kit/kit.ts";
import { findFirecracker } from "./programs/firecracker.ts";
import { inspectSetup } from "./setup.ts";

export interface Finding {
  /** With "warn", hearth works but is slower or can do less. */
  verdict: "ok" | "warn" | "FAIL";
  name: string;
  detail: string;
}

/** Checks this machine and the home on it. */
export async function diagnose(home: Home, cache: string, progress: Progress): Promise<Finding[]> {
  progress("Checking programs");
  const findings: Finding[] = (await inspectSetup(cache)).map(({ name, ok, optional, detail }) => ({
    verdict: ok ? "ok" : optional ? "warn" : "FAIL",
    name,
    detail,
  }));
  const add = (name: string, verdict: Finding["verdict"], detail: string): void =>
    void findings.push({ verdict, name, detail });

  const kit = await kitFolder(cache);
  let accelerator: Accelerator | undefined;
  if (await isKitWhole(kit)) {
    progress("Booting a test guest under KVM");
    const choice = await chooseAccelerator(kit, home.accelerator);
    const { why } = choice;
    accelerator = choice.accelerator;
    add(
      "accelerator",
      accelerator === "kvm" ? "ok" : "warn",
      accelerator === "kvm" ? `KVM: ${why}` : `guests are emulated, which is slow: ${why}`,
    );
  }
  const noNetwork = await probePrivateNetwork();
  const mend = isRoot() ? "" : "; run hearth as root, or allow user namespaces and access to /dev/net/tun";
  if (noNetwork) add("guest network", "warn", `guests have no way out unless egress is all: ${noNetwork}${mend}`);
  else add("guest network", "ok", "each guest gets a private, filtered network");
  const config = await readHomeConfig(home);
  if (accelerator) {
    progress("Checking Firecracker");
    const user = config && isRoot() ? slotUser(config.id, 0) : undefined;
    findings.push(
      await checkFirecracker(cache, { bin: home.bin, kit, accelerator, noPrivateNetwork: noNetwork, user }),
    );
  }

  const free = await freeBytes(home.root);
  add(
    "disk space",
    free < GIB ? "warn" : "ok",
    `${formatBytes(free)} free for ${home.root}${free < GIB ? "; free some more" : ""}`,
  );
  add("supervisor", "ok", config?.supervisor ?? (await detectBackend()));
  if (!config)
    return [
      ...findings,
      { verdict: "warn", name: "installation", detail: `there is none in ${home.root}; run "hearth up"` },
    ];

  const components = await withSupervisor(home, config, (supervisor) => inspectComponents(home, config, supervisor));
  const unready = components.filter(({ ready }) => !ready).map(({ name }) => name);
  const { lost, hold } = unready.length === 0 || config.joined ? await checkContact(home, config) : {};
  if (lost) add("installation", "FAIL", lost);
  else if (components.every(({ state }) => state === "stopped"))
    add("installation", "warn", 'hearth is down; run "hearth up"');
  else if (unready.length > 0)
    add("installation", "FAIL", `not ready: ${unready.join(", ")}; run "hearth up", or read ${home.logs}`);
  else add("installation", hold ? "warn" : "ok", hold ?? "every component is ready");
  return findings;
}

async function checkFirecracker(cache: string, host: ProbeHost): Promise<Finding> {
  const name = "firecracker";
  const warn = (why: string): Finding => ({ verdict: "warn", name, detail: `only QEMU can run guests: ${why}` });
  const lack = lacking(host);
  if (lack) return warn(lack);
  if (!(await exists(join(host.bin, name)))) {
    const found = await findFirecracker(cache);
    return warn(
      found.programs ? `Firecracker ${found.version} has not been tried yet; run "hearth up"` : found.problem,
    );
  }
  const problem = await probeFirecracker(host);
  const detail = `a test guest booted, under seccomp${host.user ? " and the jailer" : ""}`;
  return problem ? warn(problem) : { verdict: "ok", name, detail };
}

async function freeBytes(path: string): Promise<number> {
  if (!(await exists(path))) return freeBytes(dirname(path));
  const { bavail, bsize } = await statfs(path);
  return bavail * bsize;
}
