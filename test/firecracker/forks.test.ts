// Snapshots and forks under real Firecracker, in a test host with nested KVM.
import { afterAll, expect, test } from "vitest";
import { COUNT, IDENTITY, START_COUNTER } from "../support/counter.ts";
import { bootTestHost, type TestHost } from "../support/test-host.ts";
import { installHearth, succeedIn } from "../support/test-host-hearth.ts";

const PROGRAMS = process.env.HEARTH_TEST_FIRECRACKER;
const BIN = "/opt/firecracker";
let host: TestHost | undefined;
afterAll(() => host?.destroy());

test.skipIf(!PROGRAMS)(
  "forks go on from a counter in memory that they share, each as a machine of its own",
  { timeout: 3_600_000 },
  async () => {
    host = await bootTestHost();
    await host.copyIn(PROGRAMS as string, BIN);
    const { hearth } = await installHearth(host, {
      HEARTH_FIRECRACKER: `${BIN}/firecracker`,
      HEARTH_JAILER: `${BIN}/jailer`,
    });
    const sh = async (vm: string, line: string) =>
      (await hearth(["ssh", vm, "--", "sh", "-c", line])).trim().split("\n");
    await hearth(["up", "--default-vmm", "firecracker"]);
    await hearth(["run", "web", "--disk", "64Mi", "--timeout", "1800"]);
    await sh(
      "web",
      `${START_COUNTER}; ${COUNT}; echo before >/root/note; echo none >/etc/machine-id; date -s 2001-01-01`,
    );
    expect(await hearth(["fork", "web", "--count", "2"])).toBe("web-1\nweb-2\n");
    const seen = [];
    for (const name of ["web", "web-1", "web-2"]) {
      const [count, note, hostname, mac, machineID, random, keys, seconds] = await sh(
        name,
        `${COUNT}; cat /root/note; ${IDENTITY}`,
      );
      expect([count, note, hostname, keys, Number(seconds) > 1.7e9]).toEqual(["2", "before", name, "1", true]);
      seen.push(mac, machineID, random);
    }
    expect(new Set(seen).size).toBe(9);
    const mappings = await succeedIn(host, [
      "sh",
      "-c",
      "for p in $(pidof firecracker); do grep -m 1 memory.img /proc/$p/maps; done | awk '{print $2, $5}'",
    ]);
    expect(mappings).toMatch(/^(rw-p \d+)\n\1\n$/);
  },
);
