// An installation with two hosts, "a" and "b", on which KVM works.
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { Hosts } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { cacheFolder, requireHomeConfig } from "../../src/system/home.ts";
import { chooseAccelerator } from "../../src/vmm/qemu/kvm-probe.ts";
import { probeUser } from "../../src/vmm/slots.ts";
import { startFleet } from "./fleet-wiring.ts";
import { prepareInstallation } from "./installation.ts";
import { bootTestHost, type TestHost } from "./test-host.ts";
import { realKit } from "./test-host-guest.ts";
import { installHearth, succeedIn } from "./test-host-hearth.ts";

export interface KvmHosts {
  /** Runs hearth as the administrator. */
  hearth(args: string[]): Promise<string>;
  /** The hosts' clock. */
  seconds(): Promise<number>;
  destroy(): Promise<void>;
}

export async function startKvmHosts(): Promise<KvmHosts> {
  const record = join(cacheFolder(), "test-accelerator.json");
  const { accelerator, why } = await chooseAccelerator({ kit: await realKit(), record, user: probeUser({ id: "0" }) });
  if (accelerator === "kvm") {
    const fleet = await startFleet();
    return { hearth: fleet.a.hearth, seconds: async () => Date.now() / 1000, destroy: fleet.destroy };
  }
  console.warn(`Using a nested test host, since ${why}`);
  return startNested();
}

/** The control plane stays outside, since an emulated one would take most of the test host's CPU. */
async function startNested(): Promise<KvmHosts> {
  const plane = await prepareInstallation({ env: { HEARTH_ACCELERATOR: "tcg" } });
  let host: TestHost | undefined;
  const destroy = () => Promise.resolve(host?.destroy()).finally(plane.destroy);
  const sh = (line: string, input?: string) => succeedIn(host, ["sh", "-ec", line], input);
  try {
    [host] = await Promise.all([bootTestHost(), plane.hearth(["up", "--listen", "127.0.0.1"])]);
    await installHearth(host, { HEARTH_ACCELERATOR: "" });
    const { ports } = await requireHomeConfig(plane.home);
    for (const port of [ports.apiserver, ports.streams]) await host.serve(port, await plane.island.expose(port));
    for (const name of ["a", "b"]) {
      const join = `HEARTH_HOME=/var/lib/hearth-${name} hearth host join - --name ${name} --listen 127.0.0.1`;
      await sh(join, await plane.hearth(["host", "token"]));
      const { streamPort } = (await plane.until(Hosts, name, isReady)).status;
      const outside = await host.forward(streamPort);
      const relay = createServer((caller) => pipeline(caller, connect(outside, "127.0.0.1"), caller, () => {}));
      await plane.island.listen(relay, streamPort);
    }
    return { hearth: plane.hearth, seconds: async () => Number(await sh("date +%s")), destroy };
  } catch (error) {
    await destroy();
    throw error;
  }
}
