// A guest under plain QEMU on a bridge and VXLAN made by hand, migrated over QMP with QEMU's own TLS.
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { agentServerName } from "../src/api/names.ts";
import { READY_MARKER } from "../src/guest/settings.ts";
import { loadKubeconfig } from "../src/kube/client/kubeconfig.ts";
import { removeTree } from "../src/system/files.ts";
import { agentKubeconfig } from "../src/system/home.ts";
import { run } from "../src/system/run.ts";
import { connectQmp } from "../src/vmm/qemu/qmp.ts";
import { readPlans } from "../src/vmm/run-plan.ts";
import { type Fleet, type FleetHost, ip } from "../test/support/fleet-wiring.ts";
import { until } from "../test/support/wait.ts";
import { copyBootFiles } from "./bare-guest.ts";

const PORTS = { disks: "10809", memory: "4444" };

/** It starts on host b, with the files and command line of a real run. Host a can reach it. */
export async function startBareGuest(fleet: Fleet) {
  const { a, b, c } = fleet;
  const folderOf = (host: FleetHost) => join(host.folder, "bare");
  await a.apply({ kind: "Network", metadata: { name: "model" }, spec: { cidr: "10.78.0.0/24" } });
  await a.hearth(["run", "model", "--network", "model", "--host", "a"]);
  const [plan] = await readPlans(a.home.runs);
  for (const host of [b, c]) {
    await mkdir(join(folderOf(host), "sockets"), { recursive: true });
    await copyBootFiles(join(a.home.runs, plan.id), folderOf(host));
    const { ca, cert, key } = await loadKubeconfig(agentKubeconfig(host.home));
    const pems = { "ca-cert": ca, "server-cert": cert, "server-key": key, "client-cert": cert, "client-key": key };
    for (const [name, pem] of Object.entries(pems)) await writeFile(join(folderOf(host), `${name}.pem`), pem);
  }
  await a.hearth(["delete", "vm/model", "network/model"]);
  for (const host of fleet.hosts) {
    await ip(
      host.island,
      "link add bare up type bridge",
      "link add barevx up master bare type vxlan id 1 dstport 4789",
    );
    await ip(host.island, "tuntap add baretap mode tap vnet_hdr", "link set baretap up master bare");
    for (const { address } of fleet.hosts.filter((other) => other !== host)) {
      await host.beginInside(["bridge", "fdb", "append", "00:00:00:00:00:00", "dev", "barevx", "dst", address]).ended;
    }
  }
  await ip(a.island, "address add 10.78.0.200/24 dev bare");
  const words = plan.process.args.slice(2);
  const argv = [
    ...words.map((word) =>
      word.startsWith("tap,id=net") ? "tap,id=net,ifname=baretap,script=no,downscript=no" : word,
    ),
    ...["server", "client"].flatMap((end) => [
      "-object",
      `tls-creds-x509,id=${end},dir=.,endpoint=${end},sanity-check=off`,
    ]),
  ];

  async function launch(host: FleetHost, more: string[]) {
    const cwd = folderOf(host);
    await removeTree(join(cwd, "disk0.img"));
    await run("qemu-img", ["create", "-q", "-f", "qcow2", "-b", "base0.img", "-F", "raw", "disk0.img", "1G"], { cwd });
    const process = host.beginInside([...argv, ...more], { cwd });
    let wake = () => {};
    const { execute } = await until("QEMU's monitor", () => connectQmp(join(cwd, "sockets/qmp"), () => wake()));
    /** Asks again at each of QEMU's events. */
    async function awaits(command: string, check: (answer) => unknown): Promise<void> {
      for (;;) {
        const event = new Promise<void>((resolve) => {
          wake = resolve;
          setTimeout(resolve, 250);
        });
        const answer = await execute(command);
        if (answer.status === "failed") throw new Error(JSON.stringify(answer));
        if (check(answer)) return;
        await event;
      }
    }
    const kill = () => process.child.kill("SIGKILL") && process.ended;
    return { host, execute, awaits, kill, ...process };
  }

  let source = await launch(b, []);
  while (!source.output.stdout.includes(READY_MARKER)) await once(source.child.stdout, "data");

  async function migrate(): Promise<void> {
    const target = await launch(source.host === b ? c : b, ["-S", "-incoming", "defer"]);
    const { address: host, name } = target.host;
    const tls = { "tls-creds": "client", "tls-hostname": agentServerName(name) };
    const enable = (...names: string[]) => ({ capabilities: names.map((capability) => ({ capability, state: true })) });
    await target.execute("nbd-server-start", {
      addr: { type: "inet", data: { host, port: PORTS.disks } },
      "tls-creds": "server",
    });
    await target.execute("block-export-add", { type: "nbd", id: "drive0", "node-name": "drive0", writable: true });
    await target.execute("migrate-set-capabilities", enable("events"));
    await target.execute("migrate-set-parameters", { "tls-creds": "server" });
    await target.execute("migrate-incoming", { uri: `tcp:${host}:${PORTS.memory}` });

    const server = { type: "inet", host, port: PORTS.disks };
    await source.execute("blockdev-add", { driver: "nbd", "node-name": "copy", server, export: "drive0", ...tls });
    await source.execute("blockdev-mirror", {
      "job-id": "mirror",
      device: "drive0",
      target: "copy",
      sync: "top",
      "copy-mode": "write-blocking",
    });
    await source.awaits("query-jobs", ([job]) => job.status === "ready");
    await source.execute("migrate-set-capabilities", enable("events", "pause-before-switchover", "auto-converge"));
    await source.execute("migrate-set-parameters", { ...tls, "max-bandwidth": 2 ** 40 });
    await source.execute("migrate", { uri: `tcp:${host}:${PORTS.memory}` });
    await source.awaits("query-migrate", ({ status }) => status === "pre-switchover");
    await source.execute("block-job-cancel", { device: "mirror" });
    await source.awaits("query-jobs", (jobs) => jobs.length === 0);
    await source.execute("blockdev-del", { "node-name": "copy" });
    await target.execute("nbd-server-stop");
    await source.execute("migrate-continue", { state: "pre-switchover" });
    await target.awaits("query-status", ({ status }) => status === "paused");
    await target.execute("cont");
    await source.kill();
    source = target;
  }

  return { address: plan.ip, migrate, stop: () => source.kill() };
}
