// Two installations on a network of their own: one buys, and the other sells. Each test goes on from the last.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  Events,
  HostProcesses,
  Offers,
  Providers,
  Rentals,
  Snapshots,
  VirtualMachines,
} from "../../../src/api/kinds.ts";
import { beside, isReady } from "../../../src/api/meta.ts";
import { newEd25519Key, publicKeyLine } from "../../../src/api/ssh-keys.ts";
import { isRoot } from "../../../src/system/home.ts";
import {
  namesOf,
  type OpenCluster,
  openCluster,
  PATIENCE_MS,
  service,
  setUpClusters,
  trafficBetween,
  webPod,
  workerTraces,
} from "../../support/clusters.ts";
import { succeed } from "../../support/command.ts";
import { type Fleet, type FleetHost, ip, wireFleet } from "../../support/fleet-wiring.ts";
import { canHaveVault, startVault } from "../../support/vault.ts";
import { until } from "../../support/wait.ts";

describe.runIf(isRoot() && canHaveVault)("a Cluster that rents from another installation", () => {
  let fleet: Fleet;
  let [buyer, seller]: FleetHost[] = [];
  let vault: Awaited<ReturnType<typeof startVault>>;
  let shop: OpenCluster;
  let credential = "";

  const offer = (name: string, pricePerHour: number, more = {}) => ({
    kind: "Offer",
    metadata: { name },
    spec: { pricePerHour, ...more },
  });
  const entries = async () => (await vault.asRoot("LIST", `secret/metadata/hearth/${shop.uid}`)).data?.keys ?? [];

  beforeAll(async () => {
    await setUpClusters();
    fleet = await wireFleet();
    [buyer, seller] = [fleet.a, fleet.b];
    // The seller is behind a router, and not on the buyer's link.
    seller.address = "198.51.100.2";
    await ip(
      fleet.middle,
      "address add 192.0.2.254/24 dev switch",
      "link set port-b nomaster",
      "address add 198.51.100.254/24 dev port-b",
    );
    await succeed([...fleet.middle.enter, "tee", "/proc/sys/net/ipv4/ip_forward"], { input: "1" });
    await ip(buyer.island, "route add 198.51.100.0/24 via 192.0.2.254");
    await ip(
      seller.island,
      "address flush dev eth0",
      `address add ${seller.address}/24 dev eth0`,
      "route add 192.0.2.0/24 via 198.51.100.254",
    );
    await Promise.all([buyer, seller].map((each) => each.hearth(["up", "--listen", each.address])));
    vault = await startVault(buyer);
    const settings = [`--from-literal=address=${vault.inside}`, `--from-literal=token=${vault.token}`];
    await buyer.hearth(["kubectl", "-n", "hearth-system", "create", "secret", "generic", "vault", ...settings]);

    // The one seller stands for three providers, since each sees only the Offer for its own namespace.
    await seller.apply(
      offer("nowhere", 0.1, { namespaces: ["buyer-broken"], hostSelector: { rack: "none" } }),
      offer("bait", 0.2, { namespaces: ["buyer-forged"] }),
      offer("small", 0.01, { namespaces: ["buyer-fair"], memory: "384Mi" }),
      offer("cheap", 0.6, { namespaces: ["buyer-fair"] }),
      offer("steep", 9, { namespaces: ["buyer-fair"] }),
    );
    await buyer.apply(offer("own", 1.2, { count: 5 }));
    for (const name of ["broken", "forged", "fair"]) {
      const invitation = JSON.parse(await seller.hearth(["provider", "invite", name, "--name", name]));
      const [secret, provider] = invitation.items;
      if (name === "forged") provider.spec.publicKey = publicKeyLine(newEd25519Key());
      credential = atob(secret.data.kubeconfig);
      await buyer.hearth(["apply", "-f", "-"], { input: JSON.stringify(invitation) });
      await buyer.until(Providers, name, isReady);
    }
    shop = await openCluster(buyer, "shop", { workers: { min: 1 } });
  });
  afterAll(async () => {
    shop?.link.close();
    await vault?.stop();
    await fleet?.destroy();
  });

  async function failureOf(claim: string) {
    const isIt = ({ type, involvedObject }) => type === "Warning" && involvedObject.name === claim;
    const { reason, message } = await until(
      `${claim} to fail`,
      async () => (await (await buyer.api()).list(Events)).items.find(isIt),
      PATIENCE_MS,
    );
    await until(
      `${claim} to leave nothing`,
      async () =>
        ![...(await workerTraces(seller)), ...(await workerTraces(buyer)), ...(await entries())].some((name) =>
          name.startsWith(claim),
        ),
      PATIENCE_MS,
    );
    return `${reason}: ${message}`;
  }

  test("a buyer's credential reads Offers and manages its own Rentals, and no more", async () => {
    const file = join(buyer.folder, "credential");
    await writeFile(file, credential);
    const can = async (words: string) =>
      (await buyer.attempt(["kubectl", "--kubeconfig", file, "auth", "can-i", ...words.split(" ")])).status === 0;
    const allowed = ["list offers", "create rentals", "delete rentals"];
    const refused = [
      "create offers",
      "patch rentals",
      "update rentals --subresource=status",
      "list rentals -n buyer-forged",
      "list vm",
      "get secrets",
      "create clusters",
      "list hosts",
    ];
    for (const words of [...allowed, ...refused])
      expect([words, await can(words)]).toEqual([words, allowed.includes(words)]);
  });

  test("a provider that fails is passed over, with no VM left at it", async () => {
    expect(await failureOf("shop-node1")).toBe(
      'RentalFailed: provider "broken": host "local" lacks the label rack=none',
    );
  });

  test("a receipt with a bad signature is refused", async () => {
    expect(await failureOf("shop-node2")).toBe(
      'BadReceipt: provider "forged": its receipt is not signed with the pinned key',
    );
  });

  test("the cheapest Offer that fits wins, and once that is sold out, the next", async () => {
    expect((await shop.claim(3, ({ status }) => status?.machine)).status.choice).toMatchObject({
      provider: "fair",
      offer: "cheap",
      pricePerHour: 0.6,
    });
    await shop.edit({ workers: { min: 2 } });
    expect((await shop.claim(4, ({ status }) => status?.rental)).status.choice).toMatchObject({
      provider: "local",
      offer: "own",
    });
    expect((await seller.until(Offers, "cheap", () => true)).status.available).toBe(0);
    expect(await entries()).toEqual(["shop-node3", "shop-node4"]);
    expect((await workerTraces(buyer)).filter((name) => name.endsWith("-join"))).toEqual([]);
  });

  test("pods at both installations reach each other, and logs and exec reach both", async () => {
    await shop.apply(
      webPod("far", "shop-node3"),
      webPod("near", "shop-node4"),
      service("far", 80),
      service("near", 80),
    );
    expect(await trafficBetween(shop, ["far", "near"])).toEqual(["near itself 2000000", "far itself 2000000"]);
    expect(await shop.kubectl(["logs", "far"])).toBe("serving\n");
    // The API server's own Service answers in TLS, which is all that is asked here.
    expect(await shop.sh("far", "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc 10.96.0.1 443")).toContain("HTTPS server");
  });

  test("the seller forks its workers too, from a Snapshot that goes with its Offer", async () => {
    const api = await seller.api();
    const [vm] = (await api.list(VirtualMachines)).items;
    const { metadata } = await api.get(Snapshots, beside(vm, vm.spec.fromSnapshot));
    expect(metadata.ownerReferences).toMatchObject([{ kind: "Offer", name: "cheap" }]);
  });

  test("a Rental shows its price and its cost so far", async () => {
    const table = () => seller.hearth(["get", "rentals", "-n", "buyer-fair"]);
    expect(
      await until(
        "a minute's cost",
        async () => /Active +cheap +0\.6 +0\.\d\d /.test(await table()) && table(),
        120_000,
      ),
    ).toMatch(/PRICE\/H +COST/);
  });

  test("deleting the Cluster leaves nothing at either, or in Vault", async () => {
    await buyer.hearth(["delete", "cluster", "shop"]);
    expect([await namesOf(seller, Rentals), await namesOf(buyer, Rentals), await entries()]).toEqual([[], [], []]);
    expect((await namesOf(buyer, HostProcesses)).filter((name) => name.startsWith("shop"))).toEqual([]);
    await until(
      "the VMs' Secrets to be collected",
      async () => (await workerTraces(seller)).length + (await workerTraces(buyer)).length === 0,
    );
    await seller.until(Offers, "cheap", ({ status }) => status.available === 1);
  });

  test("a purge of the buyer releases what it has rented", async () => {
    await buyer.hearth(["cluster", "create", "brief", "--provider", "fair", "--min", "1", "--egress", "none"]);
    await until("a Rental", async () => (await namesOf(seller, Rentals)).length > 0, PATIENCE_MS);
    const { status, stderr } = await buyer.attempt(["down", "--purge"]);
    expect(stderr).toMatch(/Released \S+ at "fair"/);
    expect([status, await namesOf(seller, Rentals)]).toEqual([0, []]);
  });
});
