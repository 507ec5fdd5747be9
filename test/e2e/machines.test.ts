import { mkdir, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { MicroVMs, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { run } from "../../src/system/run.ts";
import { REPOSITORY } from "../support/installation.ts";
import { processesUnder } from "../support/leftovers.ts";
import { boot, machine, remove, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const names = () => h.hearth(["get", "vm", "-o", "name"]);
const gone = (name: string) => until(`${name} to go`, async () => !(await names()).includes(`/${name}\n`), 120_000);

describe("the example VM", () => {
  test("reaches Ready, and kubectl lists it with useful columns", async () => {
    await h.hearth(["apply", "-f", join(REPOSITORY, "examples/vm.yaml")]);
    await h.hearth(["wait", "vm/example", "--for=condition=Ready", "--timeout=2m"]);
    const [heading, row] = (await h.hearth(["get", "vm"])).split("\n").map((line) => line.split(/\s+/).slice(0, 7));
    expect(heading).toEqual(["NAME", "PHASE", "READY", "IMAGE", "CPUS", "MEMORY", "HOST"]);
    expect(row).toEqual(["example", "Running", "True", "starter", "1", "128Mi", "local"]);
    expect(await h.hearth(["describe", "vm", "example"])).toMatch(/Normal\s+Ready/);
  });

  test("gets the words after -- as they are, and its status and streams are passed on", async () => {
    const words = ["a b", "", "$HOME", "'\"\\", "*", "--help", "-n", "é\n;"];
    expect(await h.hearth(["ssh", "example", "--", "printf", "[%s]", ...words])).toBe(
      words.map((w) => `[${w}]`).join(""),
    );
    const failed = await h.attempt(["ssh", "example", "--", "sh", "-c", "cat; echo no >&2; exit 7"], { input: "in" });
    expect(failed).toEqual({ status: 7, stdout: "in", stderr: "no\n" });
    expect(await h.attempt(["ssh", "absent", "--", "true"])).toMatchObject({
      status: 255,
      stderr: expect.stringMatching(/no VM "absent"/),
    });
  });

  test("takes and gives files and folders", async () => {
    const from = join(h.folder, "a folder");
    const back = join(h.folder, "back");
    const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => (index * 7) % 256));
    await mkdir(from);
    await writeFile(join(from, "it's $here"), bytes, { mode: 0o755 });
    await h.hearth(["cp", from, "example:/root/"]);
    await h.hearth(["cp", "example:/root/a folder", back]);
    expect((await readFile(join(back, "it's $here"))).equals(bytes)).toBe(true);
    expect((await stat(join(back, "it's $here"))).mode & 0o100).toBeTruthy();
    expect(await h.attempt(["cp", "example:/absent", back])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/\/absent/),
    });
  });

  test("copies through links and into pipes and devices, and replaces none of them", async () => {
    const [real, link, pipe] = ["real", "link", "pipe"].map((name) => join(h.folder, name));
    await symlink("real", link);
    await run("mkfifo", [pipe]);
    await h.sh("example", "echo text >real; ln -s real link; mknod sink c 1 3");
    await h.hearth(["cp", "example:real", link]);
    const [piped] = await Promise.all([readFile(pipe, "utf8"), h.hearth(["cp", "example:real", pipe])]);
    expect([piped, await readFile(real, "utf8")]).toEqual(["text\n", "text\n"]);
    await writeFile(real, "new\n");
    for (const name of ["link", "sink"]) await h.hearth(["cp", real, `example:${name}`]);
    expect(await h.sh("example", "cat real; stat -c %F link sink")).toBe("new\nsymbolic link\ncharacter special file");
    await expect(h.hearth(["cp", "example:real", `${h.folder}/absent/`])).rejects.toThrow(/there is no folder/);
  });

  test("has a port forwarded to its own loopback", async () => {
    await h.sh("example", "mkdir /www; echo hello >/www/index.html; httpd -p 127.0.0.1:80 -h /www");
    const forward = h.begin(["port-forward", "example", ":80"]);
    const port = await until("the port", () => /:(\d+) -> 80/.exec(forward.output.stdout)?.[1]);
    const socket = await h.island.connect(Number(port));
    socket.write("GET / HTTP/1.0\r\n\r\n");
    expect(await text(socket)).toMatch(/hello\n$/);
    forward.child.kill();
    expect((await forward.ended).status).toBe(0);
  });

  test("runs what is typed on its console, and logs it", async () => {
    const console = h.begin(["console", "example"]);
    await until("a prompt", () => /# /.test(console.output.stdout));
    console.child.stdin.write("echo $((6 * 7))nd\n");
    await until("the answer", () => console.output.stdout.includes("42nd"));
    console.child.stdin.end();
    expect((await console.ended).status).toBe(0);
    expect(await h.hearth(["logs", "example"])).toMatch(/hearth: ready[\s\S]*42nd/);
  });

  test("serves its streams only to callers whom the API server authorises", async () => {
    await h.hearth(["kubectl", "create", "serviceaccount", "guest"]);
    const token = (await h.hearth(["kubectl", "create", "token", "guest"])).trim();
    const config = JSON.parse(await h.hearth(["kubectl", "config", "view", "--raw", "-o", "json"]));
    config.users[0].user = { token };
    const file = join(h.folder, "guest.kubeconfig");
    await writeFile(file, stringify(config));
    const bind = (role: string, kind: string) =>
      h.hearth(["kubectl", "create", "rolebinding", role, `--${kind}=${role}`, "--serviceaccount=default:guest"]);
    await h.hearth(["kubectl", "create", "role", "reader", "--verb=get,list,watch", "--resource=virtualmachines"]);
    await bind("reader", "role");
    const logs = () => h.attempt(["--kubeconfig", file, "logs", "example"]);
    await until("a refusal", async () => /may not get virtualmachines\/logs/.test((await logs()).stderr));
    await bind("hearth-user", "clusterrole");
    await until("the log", async () => (await logs()).stdout.includes("hearth: ready"));
    expect(await h.hearth(["--kubeconfig", file, "ssh", "example", "--", "hostname"])).toBe("example\n");
  });

  test("keeps its boot and its VMM through SIGKILL of each component and of every supervisor process", async () => {
    const identity = async () => {
      const { status } = await h.until(VirtualMachines, "example", isReady);
      const microVM = await h.until(MicroVMs, status?.microVM ?? "", isReady);
      return [microVM.status?.runtime?.pid, await h.sh("example", "cat /proc/sys/kernel/random/boot_id")];
    };
    const healthy = () => until("health", async () => (await h.attempt(["status"])).status === 0, 120_000);
    const before = await identity();
    for (const component of ["agent", "manager", "apiserver", "etcd"] as const) {
      const pid = await until("its pid", () => h.pidOf(component));
      process.kill(pid, "SIGKILL");
      await until(`a new ${component}`, async () => ![pid, undefined].includes(await h.pidOf(component)));
      await healthy();
      expect(await identity()).toEqual(before);
    }
    const supervisors = (await processesUnder(h.home.root)).filter(({ command }) =>
      / supervise (?!heartbeat)/.test(command),
    );
    expect(supervisors.length).toBeGreaterThan(5);
    for (const { pid } of supervisors) process.kill(pid, "SIGKILL");
    await healthy();
    expect(await identity()).toEqual(before);
  });

  test("keeps its files and identity through stop and start, and through down and up", async () => {
    const identity = async () => {
      const { id, mac, ip, sshHostKeys, rootVolume } =
        (await h.until(VirtualMachines, "example", isReady)).status ?? {};
      return { id, mac, ip, sshHostKeys, rootVolume };
    };
    const before = await identity();
    await h.sh("example", "echo one >/root/kept");
    await h.hearth(["stop", "example"]);
    const { status } = await h.until(VirtualMachines, "example", Boolean);
    expect([status?.phase, status?.hostName, status?.microVM]).toEqual(["Stopped", undefined, undefined]);
    expect(await h.hearth(["logs", "example"])).toContain("hearth: poweroff");
    await h.hearth(["start", "example"]);
    await h.sh("example", "echo two >>/root/kept");
    await h.hearth(["down"]);
    expect(await processesUnder(h.home.root)).toEqual([]);
    await h.hearth(["up"]);
    expect(await h.sh("example", "cat /root/kept")).toBe("one\ntwo");
    expect(await identity()).toEqual(before);
  });

  test("shows a new size as RestartRequired, and has it after a restart", async () => {
    await h.apply(machine("example", { cpus: 2, memory: "192Mi", disk: "2Gi" }));
    const edited = await h.until(VirtualMachines, "example", (vm) => vm.status?.message);
    expect(conditionOf(edited.status, "RestartRequired")).toMatchObject({
      status: "True",
      message: expect.stringContaining("cpus, memory changed"),
    });
    expect(await h.sh("example", "nproc")).toBe("1");
    await h.hearth(["restart", "example"]);
    const sizes = await h.sh(
      "example",
      "nproc; df -m / | awk 'END {print $2}'; awk '/MemTotal/ {print $2}' /proc/meminfo",
    );
    const [cpus, diskMiB, memoryKiB] = sizes.split("\n").map(Number);
    expect([cpus, (diskMiB ?? 0) > 1800, (memoryKiB ?? 0) > 130_000]).toEqual([2, true, true]);
    await expect(h.apply(machine("example", { disk: "1Gi" }))).rejects.toThrow(/spec\.disk.*can only grow/);
    await remove(h, "example");
    expect(await h.hearth(["get", "volumes,mvm", "-A", "-o", "name"])).toBe("");
  });
});

test("the home is readable by its owner alone", async () => {
  expect(await run("stat", ["-c", "%a", h.home.root, h.home.kubeconfig])).toBe("700\n600\n");
});

test.concurrent.each([
  [{ memory: 512 }, /spec\.memory.*from 64Mi to 4Ti/],
  [{ memory: "0" }, /spec\.memory.*from 64Mi to 4Ti/],
  [{ memory: "0Mi" }, /spec\.memory.*from 64Mi to 4Ti/],
  [{ cpus: 0 }, /spec\.cpus/],
  [{ memroy: "1Gi" }, /unknown field "spec\.memroy"/],
  [{ egress: "some" }, /spec\.egress/],
  [{ ports: [{ guest: 80, host: 80 }] }, /spec\.ports\[0\]\.host/],
  [{ vmm: "firecracker", display: true }, /spec\.display.*no screen/],
  [{ userData: "#!/bin/sh", userDataSecret: "b" }, /spec\.userDataSecret/],
  [{ volumes: ["a", "a"] }, /spec\.volumes\[1\]/],
])("apply refuses %j, and names the field", async (spec, complaint) => {
  await expect(h.apply(machine("bad", spec))).rejects.toThrow(complaint);
});

test.concurrent("a VM whose image is missing stays Pending with the reason, and can be deleted", async () => {
  const ran = await h.attempt(["run", "imageless", "--image", "absent"]);
  expect(ran).toMatchObject({ status: 1, stderr: expect.stringMatching(/image "absent" does not exist/) });
  expect(await h.hearth(["get", "vm", "imageless"])).toMatch(/Pending.*image "absent" does not exist/);
  await remove(h, "imageless");
});

test.concurrent.each([
  ["--cpus=200", /has \d+ CPUs, and spec\.cpus is 200/],
  ["--host=absent", /there is no host "absent"/],
  ["--memory=4Ti", /of memory for guests, and the VM needs 4096Gi/],
  ["--memory=64Mi", /needs at least 80Mi/],
])("run %s fails at once, since waiting would not mend it", async (flag, cause) => {
  const name = flag.toLowerCase().replace(/\W/g, "");
  await expect(h.hearth(["run", name, "--rm", flag])).rejects.toThrow(cause);
});

test.concurrent("a VM that can't be placed says why, and is placed afresh when its pin changes", async () => {
  await h.apply(machine("pinned", { hostName: "elsewhere", ttlSeconds: 600 }));
  await h.until(VirtualMachines, "pinned", (vm) => vm.status?.message === 'there is no host "elsewhere"');
  await h.apply(machine("pinned", { hostSelector: { rack: "b" } }));
  await h.until(VirtualMachines, "pinned", (vm) => vm.status?.message?.includes("lacks the label rack=b"));
  await boot(h, { pinned: { hostName: "local", ttlSeconds: 600 } });
  await h.apply(machine("pinned", { hostName: "local", ttlSeconds: 1 }));
  await gone("pinned");
});

test.concurrent("run --rm deletes its VM even if the command is killed", async () => {
  const running = h.begin(["run", "brief", "--rm", "--", "sh", "-c", "echo up; sleep 600"]);
  await until("the command", () => running.output.stdout === "up\n", 120_000);
  running.child.kill("SIGKILL");
  await gone("brief");
});

test.concurrent("deleteOnStop deletes a VM whose guest powers off", async () => {
  await boot(h, { once: { deleteOnStop: true } });
  await h.attempt(["ssh", "once", "--", "poweroff"]);
  await gone("once");
});

test.concurrent("the exported client runs a VM, keeps it while blocked, and deletes it", async () => {
  const script = `
    import { execSync } from "node:child_process";
    import { connect } from "hearth";
    const hearth = await connect();
    const vm = await hearth.run({ generateName: "job-", ephemeral: true, spec: { ttlSeconds: 600 } });
    execSync("sleep 25");
    const line = 'echo "$A"; pwd; cat; exit 3';
    const { exitCode, stdout } = await vm.exec(["sh", "-c", line], { env: { A: "a 'b'" }, cwd: "/etc", stdin: "in" });
    await vm.delete();
    console.log(JSON.stringify([exitCode, stdout, (await hearth.list()).some(({ name }) => name === vm.name)]));`;
  const { stdout, stderr } = await h.beginInside(["node", "--input-type=module", "-e", script], { cwd: REPOSITORY })
    .ended;
  expect(stderr).toBe("");
  expect(JSON.parse(stdout)).toEqual([3, "a 'b'\n/etc\nin", false]);
});
