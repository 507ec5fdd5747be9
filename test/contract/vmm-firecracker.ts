// What the driver relies on in Firecracker. The real program and its stand-in must both pass.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readJson } from "../../src/system/files.ts";
import { callApi } from "../../src/vmm/firecracker/api.ts";
import { FILES } from "../../src/vmm/firecracker/config.ts";
import { askGuest } from "../../src/vmm/firecracker/control.ts";
import { JAIL } from "../../src/vmm/firecracker/jail.ts";
import { METRICS_FILE } from "../../src/vmm/firecracker/metrics.ts";
import { connectToVmm } from "../../src/vmm/socket.ts";
import { until } from "../support/wait.ts";
import { type Cases, observeUntilGone, VMM_CONTRACT } from "./vmm.ts";
import { PATIENCE_MS, withTrial } from "./vmm-trial.ts";

/** A section of the configuration, what to change in it, and the refusal. */
const BAD_CONFIGS: Record<string, [string, object, RegExp]> = {
  "an unknown field": ["machine-config", { vcpus: 1 }, /unknown field `vcpus`/],
  "33 CPUs": ["machine-config", { vcpu_count: 33 }, /number of vCPUs must be/],
  "no memory": ["machine-config", { mem_size_mib: 0 }, /memory size \(MiB\) is either 0/],
  "a missing kernel": ["boot-source", { kernel_image_path: "none" }, /kernel file cannot be opened/],
  "a missing disk": ["drives", { path_on_host: "none" }, /Error manipulating the backing file/],
  "a cache type in lower case": ["drives", { cache_type: "writeback" }, /unknown variant `writeback`/],
  "a short MAC address": ["network-interfaces", { guest_mac: "02:00" }, /MAC address is invalid/],
  "a vsock with no socket": ["vsock", { uds_path: undefined }, /missing field `uds_path`/],
};

const BAD_REQUESTS: [string, string, object | undefined, RegExp][] = [
  ["GET", "/nothing", undefined, /Invalid request method and\/or path/],
  ["PATCH", "/vm", { state: "Running" }, /unknown variant `Running`/],
  ["PATCH", "/vm", { state: "Resumed", force: true }, /unknown field `force`/],
  ["PUT", "/actions", { action_type: "InstanceStop" }, /unknown variant `InstanceStop`/],
  ["PUT", "/actions", { action_type: "InstanceStart" }, /not supported after starting the microVM/],
  ["PUT", "/machine-config", { vcpu_count: 2, mem_size_mib: 128 }, /not supported after starting the microVM/],
];

const refusals = Object.entries(BAD_CONFIGS).map(([name, [section, change, refusal]]): [string, Cases[string]] => {
  async function tamper(folder: string) {
    const path = join(folder, JAIL, FILES.config);
    const config = JSON.parse(await readFile(path, "utf8"));
    Object.assign([config[section]].flat()[0], change);
    await rm(path);
    await writeFile(path, JSON.stringify(config), { mode: 0o444 });
  }
  return [
    `refuses ${name}, in its own words`,
    (rig) =>
      withTrial(rig, { tamper }, async (trial) => {
        const { outcome, words } = await trial.ended();
        assert.equal(outcome, "failure");
        assert.match(words, refusal);
        assert.doesNotMatch(words, /exit_code|\d\d:\d\d:\d\d/);
      }),
  ];
});

export const FIRECRACKER_CONTRACT: Cases = {
  ...VMM_CONTRACT,
  ...Object.fromEntries(refusals),

  "refuses bad requests, pauses and resumes, and reports metrics": (rig) =>
    withTrial(rig, {}, async (trial) => {
      const { folder, session } = trial;
      await trial.booted();
      for (const [method, path, body, refusal] of BAD_REQUESTS) {
        await assert.rejects(callApi(folder, method, path, body), refusal);
      }
      await callApi(folder, "PATCH", "/vm", { state: "Paused" });
      assert.equal(await session.state(), "paused");
      await session.resume();
      assert.equal(await session.state(), "running");

      const report = () => readJson<{ utc_timestamp_ms: number; block: object }>(join(folder, METRICS_FILE));
      const asked = Date.now();
      await callApi(folder, "PUT", "/actions", { action_type: "FlushMetrics" });
      await until("a new report", async () => ((await report())?.utc_timestamp_ms ?? 0) >= asked);
      assert.ok("read_bytes" in ((await report())?.block ?? {}));
      if (rig.user && !rig.standIn)
        assert.deepEqual(await readdir(`/proc/${trial.pid}/root`), await readdir(join(folder, JAIL)));
    }),

  "relays the control channel, and hangs up for a port on which nothing listens": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      await until("the guest to answer", async () => (await askGuest(trial.folder, "ping")) === "done", PATIENCE_MS);
      const socket = await connectToVmm(join(trial.folder, JAIL, FILES.vsock));
      const heard: Buffer[] = [];
      socket.on("data", (chunk) => heard.push(chunk)).write("CONNECT 999\n");
      await once(socket, "close");
      assert.deepEqual(heard, []);
    }),

  "outlives a program that prints the kernel's last words, but not a forced poweroff": (rig) =>
    withTrial(rig, {}, async (trial) => {
      await trial.booted();
      await trial.type("echo reboot: System halted; sleep 4; echo alive-$?");
      await trial.shows(/alive-0/);
      await trial.type("poweroff -f");
      await observeUntilGone(trial);
      assert.equal((await trial.ended()).outcome, "poweroff");
    }),

  "attaches 12 volumes": (rig) =>
    withTrial(rig, { volumes: 12 }, async (trial) => {
      await trial.booted();
      await trial.type("echo last >/dev/vdn; sync; echo written-$?");
      await trial.shows(/written-0/);
      assert.match(await readFile(join(trial.folder, "data11.img"), "latin1"), /^last\n/);
    }),
};
