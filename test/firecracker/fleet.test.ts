// Real Firecracker on a Network, and its cold move. The second host is a network namespace of the test host.
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { conditionOf } from "../../src/api/meta.ts";
import { bootTestHost, type TestHost } from "../support/test-host.ts";
import { type HostedHearth, installHearth, succeedIn } from "../support/test-host-hearth.ts";

const PROGRAMS = process.env.HEARTH_TEST_FIRECRACKER;
const BIN = "/opt/firecracker";
const LONG_MS = 3_600_000;
const ON_B = "nsenter --net=/run/netns/b env HEARTH_HOME=/var/lib/hearth-b HEARTH_SUPERVISOR=builtin";

describe.skipIf(!PROGRAMS)("a VM under real Firecracker, with two hosts", () => {
  let host: TestHost;
  let hosted: HostedHearth;
  const sh = async (line: string) => (await succeedIn(host, ["sh", "-ec", line])).trim();
  const inGuest = async (line: string) => (await hosted.hearth(["ssh", "box", "--", "sh", "-c", line])).trim();
  const status = async () => JSON.parse(await hosted.hearth(["get", "vm", "box", "-o", "json"])).status;

  beforeAll(async () => {
    host = await bootTestHost();
    await host.copyIn(PROGRAMS as string, BIN);
    hosted = await installHearth(host, { HEARTH_FIRECRACKER: `${BIN}/firecracker`, HEARTH_JAILER: `${BIN}/jailer` });
    await sh(`ip netns add b; ip link add to-b up type veth peer name to-a netns b; ip address add 192.0.2.1/24 dev to-b
      ip -n b link set lo up; ip -n b link set to-a up; ip -n b address add 192.0.2.2/24 dev to-a`);
    await hosted.hearth(["up", "--name", "a", "--listen", "192.0.2.1"]);
    await sh(`hearth host token | ${ON_B} hearth host join - --name b --listen 192.0.2.2`);
    const network = {
      apiVersion: "hearth.internal/v1alpha1",
      kind: "Network",
      metadata: { name: "lab" },
      spec: { cidr: "10.77.0.0/24" },
    };
    await hosted.hearth(["apply", "-f", "-"], JSON.stringify(network));
    await hosted.hearth(["run", "box", "--vmm", "firecracker", "--network", "lab", "--host", "a", "--timeout", "900"]);
  }, LONG_MS);
  afterAll(() => host?.destroy());

  it("has its address and name on a Network, where the other host reaches it", async () => {
    expect(await inGuest("echo kept >/root/note; nslookup -type=a box.default.hearth.internal")).toContain("10.77.0.2");
    expect(await sh(`${ON_B} bash -c 'head -c 4 </dev/tcp/10.77.0.2/22'`)).toBe("SSH-");
  });

  it("says that it can't migrate live, and moves cold with its disk and address", async () => {
    expect(conditionOf(await status(), "Migratable")).toMatchObject({ status: "False", reason: "Firecracker" });
    await hosted.hearth(["migrate", "box", "--to", "b"]);
    expect(await status()).toMatchObject({ hostName: "b", ip: "10.77.0.2", move: { live: false, phase: "Succeeded" } });
    expect(await inGuest("cat /root/note; head -c 16 /sys/firmware/acpi/tables/FACP | tail -c 6")).toBe("kept\nFIRECK");
    expect(await sh("bash -c 'head -c 4 </dev/tcp/10.77.0.2/22'")).toBe("SSH-");
  });
});
