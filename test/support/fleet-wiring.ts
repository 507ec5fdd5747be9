// Three hosts on islands of their own, wired to one bridge that leads nowhere else. It needs root.
import { MicroVMs, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { hostNamespace } from "../../src/api/names.ts";
import type { MicroVM } from "../../src/api/v1alpha1/microvm.ts";
import { succeed } from "./command.ts";
import { type Installation, type InstallationOptions, prepareInstallation } from "./installation.ts";
import { type Island, makeIsland } from "./island.ts";

export type FleetHost = Installation & { name: string; address: string };

export interface Fleet {
  /** It has the control plane. */
  a: FleetHost;
  b: FleetHost;
  c: FleetHost;
  hosts: FleetHost[];
  /** Where the bridge is. It is named "switch". */
  middle: Island;
  /** Pulls a host's cable, or puts it back. */
  setLink(host: FleetHost, state: "up" | "down"): Promise<unknown>;
  /** Waits until a VM is Ready. */
  runOf(vm: string): Promise<MicroVM>;
  destroy(): Promise<void>;
}

export function ip({ enter }: Island, ...lines: string[]): Promise<string> {
  return succeed([...enter, "ip", "-batch", "-"], { input: lines.join("\n") });
}

/** None is started. */
export async function wireFleet(env?: InstallationOptions["env"]): Promise<Fleet> {
  const middle = await makeIsland();
  await ip(middle, "link add switch up type bridge");
  const hosts: FleetHost[] = [];
  for (const [index, name] of ["a", "b", "c"].entries()) {
    const installation = await prepareInstallation({ env: { HEARTH_ACCELERATOR: "tcg", ...env } });
    const host = { ...installation, name, address: `192.0.2.${index + 1}` };
    await ip(middle, `link add port-${name} up master switch type veth peer name eth0 netns ${host.island.pid}`);
    await ip(host.island, `address add ${host.address}/24 dev eth0`, "link set eth0 up");
    hosts.push(host);
  }
  const [a, b, c] = hosts;
  return {
    a,
    b,
    c,
    hosts,
    middle,
    setLink: (host, state) => ip(middle, `link set port-${host.name} ${state}`),
    async runOf(vm) {
      const { status } = await a.until(VirtualMachines, vm, (each) => isReady(each) && each.status.phase === "Running");
      return (await a.api()).get(MicroVMs, keyFor(status.microVM, hostNamespace(status.hostName)));
    },
    async destroy() {
      const results = await Promise.allSettled(hosts.map((host) => host.destroy()));
      await middle.close();
      for (const result of results) if (result.status === "rejected") throw result.reason;
    },
  };
}

export async function startFleet(env?: InstallationOptions["env"]): Promise<Fleet> {
  const fleet = await wireFleet(env);
  const { a, b, c } = fleet;
  try {
    await a.hearth(["up", "--name", a.name, "--listen", a.address]);
    const input = await a.hearth(["host", "token"]);
    await Promise.all(
      [b, c].map((host) =>
        host.hearth(["host", "join", "-", "--name", host.name, "--listen", host.address], { input }),
      ),
    );
  } catch (error) {
    await fleet.destroy();
    throw error;
  }
  return fleet;
}
