// Hosts on islands of their own, wired to one bridge that leads nowhere else. It needs root.
import { succeed } from "./command.ts";
import { type Installation, type InstallationOptions, prepareInstallation } from "./installation.ts";
import { makeIsland } from "./island.ts";

export type FleetHost = Installation & { address: string };

export interface Fleet {
  /** None has been started. */
  hosts: FleetHost[];
  /** Pulls a host's cable, or puts it back. */
  setLink(host: FleetHost, state: "up" | "down"): Promise<unknown>;
  destroy(): Promise<void>;
}

export async function wireFleet(count: number, options?: InstallationOptions): Promise<Fleet> {
  const middle = await makeIsland();
  const ip = (enter: string[], ...lines: string[]) =>
    succeed([...enter, "ip", "-batch", "-"], { input: lines.join("\n") });
  await ip(middle.enter, "link add switch up type bridge");
  const hosts: FleetHost[] = [];
  for (let index = 0; index < count; index++) {
    const host = { ...(await prepareInstallation(options)), address: `192.0.2.${index + 1}` };
    await ip(middle.enter, `link add port${index} up master switch type veth peer name eth0 netns ${host.island.pid}`);
    await ip(host.island.enter, `address add ${host.address}/24 dev eth0`, "link set eth0 up");
    hosts.push(host);
  }
  return {
    hosts,
    setLink: (host, state) => ip(middle.enter, `link set port${hosts.indexOf(host)} ${state}`),
    async destroy() {
      const results = await Promise.allSettled(hosts.map((host) => host.destroy()));
      await middle.close();
      for (const result of results) if (result.status === "rejected") throw result.reason;
    },
  };
}
