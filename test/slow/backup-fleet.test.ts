// A backup of several hosts and a tenant's control plane, restored on empty machines.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Clusters, Hosts, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { openRawStream } from "../../src/kube/client/agent-streams.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { isRoot } from "../../src/system/home.ts";
import { sharedFleet } from "../support/fleet.ts";
import { boot } from "../support/suite.ts";
import { until } from "../support/wait.ts";

describe.runIf(isRoot())("a backup of three hosts", () => {
  const fleet = sharedFleet();
  const file = () => join(fleet.a.folder, "fleet.backup");
  const inTenant = async (...args: string[]) =>
    fleet.a.hearth(["kubectl", "--kubeconfig", join(fleet.a.folder, "tenant"), ...args]);

  test("names a host that is away, and is complete once that is back", async () => {
    const { a, c } = fleet;
    await boot(a, { far: { hostName: "b", stopGraceSeconds: 0 } });
    await a.sh("far", "echo unflushed >/root/note");
    await a.apply({
      kind: "Cluster",
      metadata: { name: "tenant" },
      spec: { egress: "none", controlPlane: { hostName: "a" } },
    });
    await a.until(Clusters, "tenant", isReady, 480_000);
    await writeFile(join(a.folder, "tenant"), await a.hearth(["cluster", "kubeconfig", "tenant"]));
    await inTenant("create", "configmap", "kept", "--from-literal=word=there");

    await c.hearth(["down"]);
    expect(await a.attempt(["backup", file()])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('host "c": can\'t reach'),
    });
    await c.hearth(["up"]);
    await a.hearth(["backup", file()]);
  });

  test("is not for a user to take", async () => {
    const { a } = fleet;
    const kubeconfig = join(a.folder, "user");
    await writeFile(kubeconfig, await a.hearth(["user", "kubeconfig", "user", "-n", "default"]));
    const host = await a.until(Hosts, "a", isReady);
    const connection = await loadKubeconfig(kubeconfig);
    const agent = {
      hostName: "a",
      address: "127.0.0.1",
      port: await a.island.expose(host.status.streamPort, a.address),
    };
    for (const stream of ["backup", "restore"] as const) {
      const route = { resource: "disks", namespace: "host-a", name: "a", uid: "", stream, follow: false };
      await expect(openRawStream(connection, agent, route)).rejects.toThrow(`may not get disks/${stream}`);
    }
  });

  test("brings each host back on an empty machine", async () => {
    const { a, b } = fleet;
    for (const host of [b, a]) await host.hearth(["down", "--purge"]);
    expect(await a.hearth(["restore", file(), "--listen", a.address])).toContain("hearth restore ... --host b\n");
    expect((await b.attempt(["restore", file(), "--host", "d"])).stderr).toContain('has no data of host "d"');
    expect(await b.hearth(["restore", file(), "--host", "b"])).toContain('missing disks of host "b"');
    for (const name of ["a", "b"]) {
      await a.until(Hosts, name, ({ status }) => conditionOf(status, "Ready")?.reason === "Restored");
      await a.hearth(["host", "settle", name]);
    }
    await a.until(VirtualMachines, "far", (vm) => isReady(vm) && vm.status.runs === 2, 300_000);
    expect(await a.sh("far", "cat /root/note")).toBe("unflushed");
    expect(
      await until("the tenant", () => inTenant("get", "configmap", "kept", "-o", "jsonpath={.data.word}"), 480_000),
    ).toBe("there");
  });
});
