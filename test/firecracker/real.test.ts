// Real Firecracker under its jailer, in a test host with systemd, cgroup v2 and nested KVM.

import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { removeTree } from "../../src/system/files.ts";
import { slotUser } from "../../src/vmm/slots.ts";
import { FIRECRACKER_CONTRACT } from "../contract/vmm-firecracker.ts";
import type { Rig } from "../contract/vmm-trial.ts";
import { bundle } from "../support/firecracker.ts";
import { bootTestHost, type TestHost } from "../support/test-host.ts";
import { HOSTED_CACHE, type HostedHearth, installHearth, succeedIn } from "../support/test-host-hearth.ts";
import { until } from "../support/wait.ts";

const PROGRAMS = process.env.HEARTH_TEST_FIRECRACKER;
const BIN = "/opt/firecracker";
/** Beside the build's own modules, which is where they look for hearth-native from. */
const CONTRACT = "/opt/hearth/chunks/vmm-contract.js";
const HOME = "/var/lib/hearth";
const LONG_MS = 3_600_000;
const PATIENCE_MS = 900_000;

if (!PROGRAMS) {
  process.stderr.write(
    "\nSKIPPED: nothing was run against real Firecracker. Set HEARTH_TEST_FIRECRACKER to a folder with firecracker and jailer.\n\n",
  );
}

let host: TestHost;
let hosted: HostedHearth;
const sh = async (line: string) => (await succeedIn(host, ["sh", "-ec", line])).trim();

describe.skipIf(!PROGRAMS)("real Firecracker", () => {
  beforeAll(async () => {
    host = await bootTestHost();
    await host.copyIn(PROGRAMS as string, BIN);
    hosted = await installHearth(host, { HEARTH_FIRECRACKER: `${BIN}/firecracker`, HEARTH_JAILER: `${BIN}/jailer` });
    console.log(await sh(`${BIN}/firecracker --version | head -n 1; ${BIN}/jailer --version; uname -sr`));
  }, LONG_MS);

  afterAll(() => host?.destroy());

  describe("keeps the contract", () => {
    const results = new Map<string, string>();

    async function runCases(user: number | undefined, names: string[], first: string[] = []) {
      const rig: Rig = { vmm: "firecracker", accelerator: "kvm", bin: BIN, kit: hosted.kit, scratch: "/var/tmp", user };
      const output = await succeedIn(host, [...first, "/usr/local/bin/node", CONTRACT, JSON.stringify(rig), ...names]);
      console.log(output);
      const lines = output.trim().split("\n");
      return lines.map((line) => JSON.parse(line));
    }

    beforeAll(async () => {
      const scratch = await mkdtemp(join(tmpdir(), "hearth-contract-"));
      await bundle(new URL("../contract/vmm-main.ts", import.meta.url), join(scratch, "main.js"), "esm");
      await host.copyIn(join(scratch, "main.js"), CONTRACT).finally(() => removeTree(scratch));
      for (const { name, result } of await runCases(slotUser("7e57", 0), Object.keys(FIRECRACKER_CONTRACT))) {
        results.set(name, result);
      }
    }, LONG_MS);

    for (const name of Object.keys(FIRECRACKER_CONTRACT)) it(name, () => expect(results.get(name)).toBe("passed"));

    it("for an ordinary user in the kvm group too, without the jailer", async () => {
      const names = Object.keys(FIRECRACKER_CONTRACT).slice(0, 2);
      const asUser = ["setpriv", "--reuid=1000", "--regid=1000", "--groups=kvm", "env", `HEARTH_CACHE=${HOSTED_CACHE}`];
      const results = await runCases(undefined, names, asUser);
      expect(results).toMatchObject(names.map((name) => ({ name, result: "passed" })));
    });
  });

  describe("runs a VirtualMachine that", () => {
    const kubectl = (words: string) => sh(`${HOME}/bin/kubectl --kubeconfig ${HOME}/kubeconfig ${words}`);
    const vm = async () => JSON.parse(await kubectl("get vm box -o json")).status;
    const currentRun = async () => JSON.parse(await kubectl("get mvm -n host-local -o json")).items[0].status;
    const inGuest = async (line: string) => (await hosted.hearth(["ssh", "box", "--", "sh", "-c", line])).trim();
    const onConsole = (line: string) => sh(`echo '${line}' >$(echo ${HOME}/runs/*/console.in)`);
    const waitFor = (test: string) => kubectl(`wait vm/box --for=${test} --timeout=${PATIENCE_MS / 1000}s`);
    const agentPid = () => sh("systemctl show --property MainPID --value 'hearth-*-agent.service'");
    const traces = () =>
      sh(`ls -A ${HOME}/runs ${HOME}/disks 2>/dev/null | grep -v '^/' | grep . || true
          ps -eo comm= | grep -E '^(firecracker|jailer|slirp4netns)$' || true
          systemctl list-units --all --plain --no-legend '*vmm*'; find /sys/fs/cgroup -name '*vmm*' -o -name 'firecracker'
          ip -o link | cut -d: -f2; lsns --type net --noheadings | wc -l; grep ${HOME} /proc/mounts || true`);
    let before: string;

    beforeAll(async () => {
      await hosted.hearth(["up", "--default-vmm", "firecracker"]);
      await kubectl(`wait machineimage/starter --for=condition=Ready --timeout=${PATIENCE_MS / 1000}s`);
      before = await traces();
    }, LONG_MS);

    it("has a Host that lists Firecracker, and a doctor that has seen it boot", async () => {
      const vmms = () => kubectl("get host local -o jsonpath={.status.vmms}");
      expect(JSON.parse(await until("the Host's status", vmms, PATIENCE_MS))).toEqual(["qemu", "firecracker"]);
      expect((await hosted.attempt(["doctor"])).stdout).toMatch(/ok +firecracker +a test guest booted/);
    });

    it("takes the installation's default VMM, and answers hearth ssh", async () => {
      const manifest = { kind: "VirtualMachine", metadata: { name: "box" } };
      const spec = { restartPolicy: "Never", stopGraceSeconds: 600 };
      await hosted.hearth(
        ["apply", "-f", "-"],
        JSON.stringify({ apiVersion: "hearth.internal/v1alpha1", ...manifest, spec }),
      );
      await waitFor("condition=Ready");
      expect(await inGuest("hostname; head -c 16 /sys/firmware/acpi/tables/FACP | tail -c 6")).toBe("box\nFIRECK");
    });

    it("is jailed as its slot's user, as the main process of its unit, with its disk locked", async () => {
      const { pid } = (await currentRun()).runtime;
      expect(await sh("systemctl show --property MainPID --value 'hearth-*-vmm-*.service'")).toBe(`${pid}`);
      expect(await sh(`cat /proc/${pid}/comm`)).toBe("firecracker");
      expect(Number(await sh(`ps -o uid= -p ${pid}`))).toBe(
        slotUser(JSON.parse(await sh(`cat ${HOME}/home.json`)).id, 0, "0 0 4294967295"),
      );
      expect((await sh(`ls /proc/${pid}/root`)).split("\n")).not.toContain("run.json");
      expect(await sh(`flock -n -E 75 ${HOME}/disks/*/disk.img true || echo $?`)).toBe("75");
      console.log(
        await sh(`grep -E '^(Uid|Seccomp|NoNewPrivs|CapPrm|VmRSS)' /proc/${pid}/status; ls /proc/${pid}/root`),
      );
    });

    it("keeps its pid through SIGKILL of the agent", async () => {
      const [{ runtime }, agent] = [await currentRun(), await agentPid()];
      const boot = await inGuest("cat /proc/sys/kernel/random/boot_id");
      await sh(`kill -KILL ${agent}`);
      await until("a new agent", async () => ![agent, "0"].includes(await agentPid()), PATIENCE_MS);
      await until("it to be ready", async () => (await hosted.attempt(["status"])).exitCode === 0, PATIENCE_MS);
      expect(await inGuest("cat /proc/sys/kernel/random/boot_id")).toBe(boot);
      expect(await currentRun()).toMatchObject({ phase: "Running", runtime });
    });

    it("has a balloon, and goes on after a pause in which it had no VMM", async () => {
      const identity =
        "cat /proc/sys/kernel/random/boot_id; ls /sys/bus/virtio/drivers/virtio_balloon | grep -c virtio";
      const running = await inGuest(identity);
      expect(running).toMatch(/\n1$/);
      await hosted.hearth(["pause", "box"]);
      expect(await sh("ps -eo comm= | grep -c '^firecracker$' || true")).toBe("0");
      await hosted.hearth(["resume", "box"]);
      expect(await inGuest(identity)).toBe(running);
    });

    it("keeps a file through stop and start", async () => {
      await inGuest("echo kept >/root/note");
      await hosted.hearth(["stop", "box"]);
      expect(await hosted.hearth(["logs", "box"])).toMatch(/hearth: poweroff[\s\S]*reboot: .*System halted/);
      await hosted.hearth(["start", "box"]);
      expect(await inGuest("cat /root/note")).toBe("kept");
    });

    it("comes back from its own reboot, though its restartPolicy is Never", async () => {
      const { microVM } = await vm();
      await onConsole("reboot");
      await until("a new run", async () => ![microVM, undefined].includes((await vm()).microVM), PATIENCE_MS);
      await waitFor("condition=Ready");
      expect(await inGuest("cat /root/note")).toBe("kept");
    });

    it("is Stopped after its own poweroff", async () => {
      await inGuest("ln -s /.hearth/bin/busybox /sbin/init");
      await onConsole("poweroff");
      await waitFor("jsonpath={.status.phase}=Stopped");
      expect((await vm()).message).toMatch(/powered off/);
    });

    it("is shut down through an init of its own, and leaves nothing after deletion", async () => {
      await hosted.hearth(["restart", "box"]);
      expect(await traces()).not.toBe(before);
      await sh(`ln ${HOME}/disks/*/console.log /var/tmp/console.log`);
      await kubectl(`delete vm box --timeout=${PATIENCE_MS / 1000}s`);
      await until("its traces to go", async () => (await traces()) === before, 120_000).catch(() => {});
      expect(await traces()).toBe(before);
      expect(await sh("cat /var/tmp/console.log")).toMatch(/Requesting system poweroff[\s\S]*reboot: .*System halted/);
    });
  });
});
