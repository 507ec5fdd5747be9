// QEMU under KVM: on this machine if its KVM works, and otherwise nested in an emulated test host.
import { afterAll, beforeAll, expect, test } from "vitest";
import { COUNT, START_COUNTER } from "../support/counter.ts";
import { type KvmHosts, startKvmHosts } from "../support/kvm-hosts.ts";

const LONG_MS = 3_600_000;
let hosts: KvmHosts;
const sh = async (vm: string, line: string) => (await hosts.hearth(["ssh", vm, "--", "sh", "-c", line])).trim();
const statusOf = async (kind: string, name: string) =>
  JSON.parse(await hosts.hearth(["get", kind, name, "-o", "json"])).status;

async function expectRightClock(vm: string) {
  const before = await hosts.seconds();
  const guest = Number(await sh(vm, "date +%s"));
  // A nested guest sets its clock some seconds after the host read its own.
  expect(guest).toBeGreaterThan(before - 20);
  expect(guest).toBeLessThan((await hosts.seconds()) + 2);
}

beforeAll(async () => {
  hosts = await startKvmHosts();
}, LONG_MS);
afterAll(() => hosts?.destroy());

test("the probe finds KVM by itself", async () => {
  const { accelerator, conditions } = await statusOf("host", "a");
  expect(conditions).toContainEqual(
    expect.objectContaining({ type: "Accelerated", message: "a test guest booted under KVM" }),
  );
  expect(accelerator).toBe("kvm");
});

test("a guest boots under KVM with a clock, and runs a command", async () => {
  await hosts.hearth(["run", "web", "--disk", "64Mi", "--timeout", "800", "--host", "a"]);
  expect(await sh("web", "dmesg")).toContain("Hypervisor detected: KVM");
  expect(await sh("web", "cat /sys/class/rtc/rtc0/name")).toContain("rtc_cmos");
  await expectRightClock("web");
});

test("it is snapshotted, and both it and a fork go on with the right clock", async () => {
  await sh("web", `${START_COUNTER}; ${COUNT}; date -s 2001-01-01`);
  await hosts.hearth(["snapshot", "web", "warm"]);
  await expectRightClock("web");
  expect(await hosts.hearth(["fork", "snapshot/warm"])).toBe("warm-1\n");
  expect(await sh("warm-1", `${COUNT}; hostname`)).toBe("2\nwarm-1");
  await expectRightClock("warm-1");
  await hosts.hearth(["delete", "vm", "warm-1"]);
});

test("it migrates live", async () => {
  await hosts.hearth(["migrate", "web", "--to", "b"]);
  expect(await statusOf("vm", "web")).toMatchObject({ hostName: "b", move: { live: true, phase: "Succeeded" } });
  expect(await sh("web", COUNT)).toBe("2");
  await expectRightClock("web");
});

test("it shuts down when it is asked to", async () => {
  await hosts.hearth(["stop", "web"]);
  expect((await statusOf("vm", "web")).phase).toBe("Stopped");
  expect(await hosts.hearth(["logs", "web"])).toContain("hearth: poweroff");
});
