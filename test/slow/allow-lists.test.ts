// A second island, behind a veth, has the servers. The host's resolver is a dnsmasq in its own island.

import { once } from "node:events";
import { createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { conditionOf } from "../../src/api/meta.ts";
import { ANNOTATIONS } from "../../src/api/names.ts";
import { isRoot } from "../../src/system/home.ts";
import { clientOf } from "../support/client.ts";
import type { Running } from "../support/command.ts";
import { ip } from "../support/fleet-wiring.ts";
import { type Island, makeIsland } from "../support/island.ts";
import { machines } from "../support/machines.ts";
import { startResolver } from "../support/resolver.ts";
import { boot, sharedInstallation } from "../support/suite.ts";

const HOST = "203.0.113.1";
const NAMES = {
  "exact.example": "198.51.100.1",
  "a.wild.example": "198.51.100.2",
  "wild.example": "198.51.100.3",
  "other.example": "198.51.100.4",
  "below.exact.example": "198.51.100.5",
  "private.wild.example": "192.168.77.1",
  "host.wild.example": HOST,
};
const IN_RANGE = "198.51.100.130";
const LISTED_PRIVATE = "192.168.77.2";
const [WEB, OTHER] = [8080, 8081];
const ALLOW = [
  { to: "Exact.Example.", ports: [WEB] },
  { to: "*.wild.example" },
  { to: "198.51.100.128/25", ports: [OTHER] },
  { to: `${LISTED_PRIVATE}/32` },
];

if (!isRoot()) console.warn("SKIPPED: the tests of allow-lists need root, to give their namespaces addresses");

describe.runIf(isRoot())("allow-lists", () => {
  const h = sharedInstallation();
  const { when } = machines(() => h);
  let outside: Island;
  let resolver: Running;
  afterAll(async () => {
    resolver?.child.kill();
    await resolver?.ended;
    await outside?.close();
  });

  /** Those of `targets`, each as "HOST PORT", that answer the guest. */
  async function reached(vm: string, targets: string[]): Promise<string[]> {
    const tries = targets.map((target) => `echo ping | nc -w 3 ${target} 2>&1 | grep -q hello && echo ${target} &`);
    const answered = (await h.sh(vm, `${tries.join("\n")}\nwait`)).split("\n");
    return targets.filter((target) => answered.includes(target));
  }

  beforeAll(async () => {
    outside = await makeIsland();
    await ip(
      h.island,
      `link add eth0 up type veth peer name eth0 netns ${outside.pid}`,
      `address add ${HOST}/32 dev eth0`,
    );
    await ip(outside, "link set eth0 up", "route add default dev eth0");
    await ip(h.island, "route add default dev eth0");
    for (const address of [...Object.values(NAMES), IN_RANGE, LISTED_PRIVATE])
      if (address !== HOST) await outside.addAddress(address);
    const greeter = () =>
      createServer((socket) => socket.on("error", () => {}).on("data", () => socket.write("hello\n")));
    for (const port of [WEB, OTHER]) await outside.listen(greeter(), port, "0.0.0.0");
    await h.island.listen(greeter(), WEB, "0.0.0.0");
    resolver = await startResolver(h, NAMES);
    await h.apply({ kind: "Network", metadata: { name: "lab" }, spec: { cidr: "10.77.0.0/24", egress: "all" } });
    const listed = { egress: "none", allow: ALLOW, stopGraceSeconds: 0 };
    await boot(h, { alone: listed, joined: { ...listed, network: "lab" } });
  });

  describe.each(["alone", "joined"])("for the guest that is %s", (vm) => {
    test("an address is closed until the guest has been given it for a listed name", async () => {
      const direct = [`${NAMES["exact.example"]} ${WEB}`];
      expect(await reached(vm, direct)).toEqual([]);
      expect(await reached(vm, [`exact.example ${WEB}`])).toHaveLength(1);
      expect(await reached(vm, direct)).toEqual(direct);
    });

    test("names, wildcards, ranges and ports open what they say, and never a private address or the host by name", async () => {
      const targets = [...Object.keys(NAMES), IN_RANGE, LISTED_PRIVATE].flatMap((to) => [
        `${to} ${WEB}`,
        `${to} ${OTHER}`,
      ]);
      expect(await reached(vm, targets)).toEqual([
        `exact.example ${WEB}`,
        `a.wild.example ${WEB}`,
        `a.wild.example ${OTHER}`,
        `${IN_RANGE} ${OTHER}`,
        `${LISTED_PRIVATE} ${WEB}`,
        `${LISTED_PRIVATE} ${OTHER}`,
      ]);
    });

    test("no question about another name leaves, by any resolver", async () => {
      const resolvers = ["", "10.0.3.3", "169.254.253.3", IN_RANGE];
      await h.sh(
        vm,
        `${resolvers.map((at) => `timeout 3 nslookup secret.exact.example ${at} & timeout 3 nslookup secret ${at} &`).join("\n")}\nwait`,
      );
      expect(resolver.output.stderr).toContain("a.wild.example");
      expect(resolver.output.stderr).not.toMatch(/secret|other\.example|below/);
    });

    test("its denials are listed", async () => {
      const printed = await h.hearth(["denials", vm]);
      expect(printed).toMatch(new RegExp(`${IN_RANGE}:${WEB} +tcp +\\d+s ago`));
      expect(printed).toMatch(/other\.example +dns/);
    });
  });

  test("a change applies while it runs: it keeps a connection that stays allowed, and cuts one that does not", async () => {
    const vm = await (await clientOf(h)).get("alone");
    const talk = async (to: string) => {
      const nc = await vm.spawn(["nc", to, `${WEB}`]);
      const answers = () => {
        nc.stdin.write("ping\n");
        return Promise.race([once(nc.stdout, "data").then(() => true), nc.exited.then(() => false)]);
      };
      expect(await answers()).toBe(true);
      return answers;
    };
    const [kept, cut] = [await talk("exact.example"), await talk("a.wild.example")];
    await vm.setNetwork({ allow: [ALLOW[0], { to: "other.example" }] });
    expect([await kept(), await cut()]).toEqual([true, false]);
    const targets = ["other.example", "a.wild.example", NAMES["a.wild.example"]].map((to) => `${to} ${WEB}`);
    expect(await reached("alone", targets)).toEqual([targets[0]]);
    await vm.setNetwork({ egress: "internet", allow: [] });
    expect(await reached("alone", [...targets, `${HOST} ${WEB}`])).toEqual(targets);
    expect(conditionOf(vm.object.status, "RestartRequired").status).toBe("False");
  });

  test("a fork has its source's list, unless it sets its own egress, and a list outlasts a pause", async () => {
    await h.hearth(["run", "source", "--allow", `exact.example:${WEB}`]);
    const source = await (await clientOf(h)).get("source");
    const [[same], [closed]] = [await source.fork(), await source.fork({ spec: { egress: "none" } })];
    await same.pause();
    await same.resume();
    const targets = [`exact.example ${WEB}`, `other.example ${WEB}`];
    expect([await reached(same.name, targets), await reached(closed.name, targets)]).toEqual([[targets[0]], []]);
    await Promise.all([source, same, closed].map((vm) => vm.delete()));
  });

  test("a namespace's ceiling holds its running VMs, and they say what it has cut", async () => {
    await h.hearth([
      "kubectl",
      "annotate",
      "namespace",
      "default",
      `${ANNOTATIONS.maxEgress}=none`,
      `${ANNOTATIONS.maxAllow}=*.wild.example`,
    ]);
    const isHeld = ({ status }) =>
      conditionOf(status, "WithinCeiling") && conditionOf(status, "Applied").status === "True";
    expect((await when("alone", isHeld)).status.message).toBe("namespace default does not permit egress internet");
    expect((await when("joined", isHeld)).status.message).toContain(LISTED_PRIVATE);
    const targets = ["a.wild.example", "exact.example", LISTED_PRIVATE].map((to) => `${to} ${WEB}`);
    expect([await reached("alone", targets), await reached("joined", targets)]).toEqual([[], [targets[0]]]);
    const typo = await h.attempt([
      "kubectl",
      "annotate",
      "--overwrite",
      "namespace",
      "default",
      `${ANNOTATIONS.maxEgress}=off`,
    ]);
    expect(typo.stderr).toContain("must be none, internet or all");
    const url = await h.attempt([
      "kubectl",
      "annotate",
      "--overwrite",
      "namespace",
      "default",
      `${ANNOTATIONS.maxAllow}=a.example, https://b.example`,
    ]);
    expect(url.stderr).toContain("must be HOST[:PORT]");
  });

  test.each(["a b", "10.0.0.256", "*", "x.example:0", "x.example/#/", "::1"])(
    "--allow %j is refused",
    async (entry) => {
      expect((await h.attempt(["run", "wrong", "--allow", entry])).stderr).toContain("--allow takes HOST[:PORT]");
    },
  );
});
