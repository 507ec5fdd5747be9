// An installation with two hosts, "a" and "b", on which KVM works.
import { join } from "node:path";
import { chooseAccelerator } from "../../src/agent/microvm/qemu/kvm-probe.ts";
import { probeUser } from "../../src/agent/microvm/slots.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { startFleet } from "./fleet-wiring.ts";
import { bootTestHost } from "./test-host.ts";
import { realKit } from "./test-host-guest.ts";
import { installHearth, succeedIn } from "./test-host-hearth.ts";

export interface KvmHosts {
  /** Runs hearth on host "a". */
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

async function startNested(): Promise<KvmHosts> {
  const host = await bootTestHost();
  const sh = (line: string) => succeedIn(host, ["sh", "-ec", line]);
  try {
    const { hearth } = await installHearth(host, { HEARTH_ACCELERATOR: "" });
    await hearth(["up", "--name", "a", "--listen", "127.0.0.1"]);
    await sh("hearth host token | HEARTH_HOME=/var/lib/hearth-b hearth host join - --name b --listen 127.0.0.2");
    return { hearth, seconds: async () => Number(await sh("date +%s")), destroy: host.destroy };
  } catch (error) {
    await host.destroy();
    throw error;
  }
}
