// Control planes without workers.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Clusters, Disks, HostProcesses, Networks, Secrets, secretData } from "../../../src/api/kinds.ts";
import { conditionOf, isReady, keyFor, keyOf } from "../../../src/api/meta.ts";
import { LABELS } from "../../../src/api/names.ts";
import { createHttpVaults, VAULT_SETTINGS } from "../../../src/manager/controllers/cluster/vault/http.ts";
import { secretVault } from "../../../src/manager/controllers/cluster/vault/secrets.ts";
import { systemClock } from "../../../src/system/clock.ts";
import { isRoot } from "../../../src/system/home.ts";
import { vaultContract } from "../../contract/vault.ts";
import { namesOf, openCluster, PATIENCE_MS } from "../../support/clusters.ts";
import { startInstallation } from "../../support/installation.ts";
import { sharedInstallation } from "../../support/suite.ts";
import { canHaveVault, startVault } from "../../support/vault.ts";
import { until } from "../../support/wait.ts";

const CERTIFICATE_SECONDS = 90;

describe.runIf(isRoot())("a control plane", () => {
  const h = sharedInstallation({
    env: { HEARTH_ACCELERATOR: "tcg", HEARTH_CLUSTER_CERTIFICATE_SECONDS: `${CERTIFICATE_SECONDS}` },
  });

  test.each([
    [{ workers: { min: 3, max: 2 } }, 'spec.workers.min: Invalid value: "object": can\'t be above max'],
    [{ workers: { memory: 512 } }, "must be a size with a unit, from 384Mi to 4Ti"],
    [{ version: 1.34 }, "spec.version"],
    [{ network: "lab", egress: "all" }, "can't be set with spec.network"],
  ])("%j is refused at apply", async (spec, message) => {
    await expect(h.apply({ kind: "Cluster", metadata: { name: "bad" }, spec })).rejects.toThrow(message);
  });

  test("one that can't start says why", async () => {
    const { status, stderr } = await h.attempt(["cluster", "create", "lost", "--network", "missing"]);
    expect([status, stderr]).toEqual([1, expect.stringContaining('Network "missing" does not exist')]);
    await h.hearth(["delete", "cluster", "lost"]);
  });

  test("it moves off a port in use, renews its certificates in time, and keeps its endpoint and data through down and up", async () => {
    // With the agent held, the port can be taken between its choice and its use.
    const agent = await h.pidOf("agent");
    process.kill(agent, "SIGSTOP");
    let taken: number;
    try {
      await h.apply({ kind: "Cluster", metadata: { name: "kept" }, spec: { egress: "none", dns: false } });
      taken = await h.island.listen(
        createServer(),
        (await h.until(Clusters, "kept", ({ status }) => status?.site)).status.site.port,
      );
    } finally {
      process.kill(agent, "SIGCONT");
    }
    const kept = await openCluster(h, "kept");
    const { endpoint, site } = (await h.until(Clusters, "kept", isReady)).status;
    expect([site.port === taken, endpoint]).toEqual([false, `https://127.0.0.1:${site.port}`]);
    await kept.kubectl(["create", "configmap", "note", "--from-literal=text=still here"]);

    async function expiry() {
      const socket = connect({ socket: await h.island.connect(site.port), rejectUnauthorized: false });
      await once(socket, "secureConnect");
      const { validTo } = new X509Certificate(socket.getPeerCertificate().raw);
      socket.destroy();
      return Date.parse(validTo);
    }
    const first = await until("a certificate", expiry);
    await h.until(Clusters, "kept", ({ status }) => status.certificates.serial > 1, PATIENCE_MS);
    await until("a new certificate", async () => (await expiry()) > first, PATIENCE_MS);
    expect(Date.parse((await h.until(Clusters, "kept", isReady)).status.certificates.issuedAt)).toBeLessThan(first);

    kept.link.close();
    await h.hearth(["down"]);
    await h.hearth(["up"]);
    expect((await h.until(Clusters, "kept", isReady, PATIENCE_MS)).status.endpoint).toBe(endpoint);
    expect(
      await until("the note", () => kept.kubectl(["get", "configmap", "note", "-o", "jsonpath={.data.text}"])),
    ).toBe("still here");
  });

  test("its name server does not rest on the host's resolv.conf, which the host may replace", async () => {
    const { items } = await (await h.api()).list(HostProcesses);
    const { name } = items.find(({ metadata }) => /kept.*apiserver/.test(metadata.name)).metadata;
    const { mounts, settings } = await until("its API server", async () => {
      const { status } = await (await h.api()).get(HostProcesses, keyFor(name, "host-local"));
      const read = (path: string) => readFile(`/proc/${status.runtime.pid}/${path}`, "utf8");
      const running = (await read("comm")).includes("apiserver");
      return running && { mounts: await read("mountinfo"), settings: await read("root/etc/resolv.conf") };
    });
    expect(settings).toBe("nameserver 169.254.253.3\n");
    // The kernel takes away a mount whose file is replaced. The host's own is left hidden under /etc.
    expect(mounts.match(/ \/etc\S* .*/g).at(-1)).toMatch(/^ \/etc .* tmpfs /);
  });

  test("when its Cluster is removed by force, all goes but its data", async () => {
    const api = await h.api();
    const cluster = await h.until(Clusters, "kept", () => true);
    const manager = await h.pidOf("manager");
    process.kill(manager, "SIGSTOP");
    await api
      .delete(Clusters, cluster)
      .then(() => api.patch(Clusters, keyOf(cluster), { metadata: { finalizers: null } }))
      .finally(() => process.kill(manager, "SIGCONT"));
    const parts = async () =>
      (await Promise.all([HostProcesses, Secrets, Networks].map((kind) => namesOf(h, kind)))).flat();
    await until("its parts to go", async () => !(await parts()).some((name) => name.includes("kept")), PATIENCE_MS);
    expect((await api.list(Disks, { labels: { [LABELS.cluster]: cluster.metadata.uid } })).items.map(isReady)).toEqual([
      true,
    ]);
  });

  describe("the vault of Secrets", () => {
    vaultContract(async (name) => {
      const api = await h.api();
      // Its entries hang on a Cluster. This one waits for a host, and so costs nothing.
      const { metadata } = await api.create(Clusters, {
        metadata: { name, namespace: "default" },
        spec: { controlPlane: { hostName: "none" } },
      });
      return secretVault(api, { ...metadata, namespace: "default" });
    });
  });

  describe.runIf(canHaveVault)("a real Vault", () => {
    let vault: Awaited<ReturnType<typeof startVault>>;
    async function open(uid: string, changes = {}) {
      const { name, namespace } = VAULT_SETTINGS;
      const data = secretData({
        address: `${vault.outside}/\r\n`,
        token: `${vault.token}\n`,
        mount: "secret",
        ...changes,
      });
      await h.apply({ apiVersion: "v1", kind: "Secret", metadata: { name, namespace }, data });
      return createHttpVaults(await h.api(), systemClock)({ namespace: "default", name: uid, uid });
    }
    beforeAll(async () => {
      vault = await startVault(h);
      await vault.asRoot("POST", "sys/mounts/old", { type: "kv", options: { version: "1" } });
    });
    afterAll(() => vault?.stop());
    vaultContract(open);

    test("an entry that was deleted softly can be written again", async () => {
      const store = await open("soft");
      await store.add("node", "first");
      await vault.asRoot("DELETE", "secret/data/hearth/soft/node");
      await store.add("node", "second");
      expect(await store.read("node")).toBe("second");
    });

    test.each([
      [{ token: "wrong" }, "answered 403"],
      [{ token: "root", mount: "missing" }, 'the mount "missing"'],
      [{ token: "root", mount: "old" }, "is not a kv-v2 mount"],
      [{ address: "http://127.0.0.1:1" }, "can't reach http://127.0.0.1:1"],
      [{ address: "vault:8200" }, "needs an address"],
    ])("with %j, reads fail and are not taken for empty", async (changes, message) => {
      const store = await open("any", changes);
      await expect(store.read("node")).rejects.toThrow(message);
      await expect(store.list()).rejects.toThrow(message);
    });
  });
});

test.runIf(isRoot())("without root, a Cluster says that it needs it", async () => {
  const h = await startInstallation({ uid: 65_534, env: { HEARTH_ACCELERATOR: "tcg" } });
  try {
    const { status, stderr } = await h.attempt(["cluster", "create", "demo"]);
    expect([status, stderr]).toEqual([1, expect.stringMatching(/can't start: .*root/)]);
    expect(conditionOf((await h.until(Clusters, "demo", () => true)).status, "Ready").reason).toBe("NoHost");
  } finally {
    await h.destroy();
  }
});
