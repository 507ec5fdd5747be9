// What users give their guests: keys, user data, volumes and a screen.

import { readFile, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Credentials, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { MANAGER_USER } from "../../src/api/manifests/access.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { run } from "../../src/system/run.ts";
import { pidOf } from "../support/host-processes.ts";
import { REPOSITORY } from "../support/installation.ts";
import { machines } from "../support/machines.ts";
import { boot, machine, remove, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const object = (kind: string, name: string, rest: object) => ({ kind, metadata: { name }, ...rest });
const saying = (name: string, words: string) =>
  h.until(VirtualMachines, name, (vm) => vm.status?.message?.includes(words));

async function keyPair(name: string, type: string): Promise<{ file: string; line: string }> {
  const file = join(h.folder, name);
  await run("ssh-keygen", ["-q", "-t", type, "-N", "", "-C", "a comment", "-f", file]);
  return { file, line: (await readFile(`${file}.pub`, "utf8")).trim() };
}

/** With plain ssh, through the VM's first published port. */
async function logsIn(name: string, keyFile: string): Promise<boolean> {
  const { status } = await h.until(VirtualMachines, name, isReady);
  const options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "IdentitiesOnly=yes", "BatchMode=yes"];
  const ssh = ["ssh", "-F", "/dev/null", "-n", ...options.map((option) => `-o${option}`), "-i", keyFile];
  return (
    (await h.beginInside([...ssh, "-p", `${status?.ports?.[0]?.host}`, "root@127.0.0.1", "true"]).ended).status === 0
  );
}

test("run takes a key file and a script as an editor on Windows saves them", async () => {
  const keys = await Promise.all(["ed25519", "rsa", "ecdsa"].map((type) => keyPair(type, type)));
  const list = join(h.folder, "authorized_keys");
  const script = join(h.folder, "script");
  await writeFile(list, `\uFEFF# the team\r\n\r\n${keys.map(({ line }) => `no-pty ${line}\r\n`).join("")}`);
  await writeFile(script, "\uFEFF#!/bin/sh\r\necho ran >>/root/runs\r\n");
  await h.hearth(["run", "keyed", "--ssh-key", list, "--user-data", script, "-p", "22"]);
  for (const { file } of keys) expect(await logsIn("keyed", file)).toBe(true);
  await until("the script", () => h.sh("keyed", "cat /root/runs"));
  await h.hearth(["restart", "keyed"]);
  expect(await h.sh("keyed", "cat /root/runs")).toBe("ran");
  const edit = h.hearth(["kubectl", "patch", "vm", "keyed", "--type=merge", "-p", '{"spec":{"userData":"#!/bin/sh"}}']);
  await expect(edit).rejects.toThrow(/spec\.userData.*only at the first boot/);
  await remove(h, "keyed");
  await until("its Credential to go", async () => (await h.hearth(["get", "credentials", "-o", "name"])) === "");
});

test("a private key is refused and never echoed", async () => {
  const { file, line } = await keyPair("private", "ed25519");
  const secret = await readFile(file, "utf8");
  const credential = (publicKey: string) =>
    h.apply(object("Credential", "oops", { spec: { publicKey } })).catch(String);
  const refusals = [
    await credential(secret),
    await credential(line).then(() => credential(secret)),
    (await h.attempt(["run", "oops", "--ssh-key", file])).stderr,
    (await h.attempt(["run", "oops", `--ssh-key=${secret}`])).stderr,
  ];
  for (const refusal of refusals) {
    expect(refusal).toContain("private key");
    for (const part of secret.split("\n").slice(1, -2)) expect(refusal).not.toContain(part);
  }
});

test.concurrent("a VM waits for its Credential and its Secret, and a changed key applies at once", async () => {
  const [old, fresh] = await Promise.all([keyPair("old", "ed25519"), keyPair("fresh", "ed25519")]);
  await h.apply(machine("patient", { credentials: ["laptop"], userDataSecret: "setup", ports: [{ guest: 22 }] }));
  await saying("patient", 'Credential "laptop" does not exist');
  await h.apply(object("Credential", "laptop", { spec: { publicKey: old.line } }));
  const { status } = await h.until(Credentials, "laptop", isReady);
  expect(await run("ssh-keygen", ["-l", "-f", old.file])).toContain(status?.fingerprints?.[0]);
  await saying("patient", 'Secret "setup"');
  const secret = (userData: string) => object("Secret", "setup", { apiVersion: "v1", stringData: { userData } });
  await h.apply(secret("#cloud-config\npackages: [git]\n"));
  await saying("patient", "script");
  await h.apply(secret("#!/bin/sh\necho s3cr3t >/root/token\n"));
  expect(await logsIn("patient", old.file)).toBe(true);
  await until("the script", async () => (await h.sh("patient", "cat /root/token")) === "s3cr3t");
  expect(await h.hearth(["get", "hearth,events", "-A", "-o", "yaml"])).not.toContain("s3cr3t");

  await h.apply(object("Credential", "laptop", { spec: { publicKey: `${fresh.line}\nfrom="10.1.1.1" ${old.line}` } }));
  await until("the new key", () => logsIn("patient", fresh.file));
  expect([await logsIn("patient", old.file), await logsIn("patient", fresh.file)]).toEqual([false, true]);
  const changed = await h.until(VirtualMachines, "patient", ({ status }) => conditionOf(status, "KeysAccepted"));
  expect(conditionOf(changed.status, "KeysAccepted")?.message).toContain('"from"');
  await remove(h, "patient");
});

test.concurrent("of two VMs that name one Volume, one gets it and the other waits; it grows, and outlives both", async () => {
  const disk = "/dev/disk/by-id/virtio-data";
  await h.apply(object("Volume", "data", { spec: { size: "64Mi" } }));
  await h.until(Volumes, "data", isReady);
  await h.apply(machine("left", { volumes: ["data"] }), machine("right", { volumes: ["data"] }));
  const holder = (await h.until(Volumes, "data", ({ status }) => status?.holder)).status?.holder ?? "";
  const other = holder === "left" ? "right" : "left";
  expect((await saying(other, `Volume "data" is in use by VM "${holder}"`)).status?.phase).toBe("Pending");
  await h.sh(holder, `echo written | dd of=${disk} conv=fsync`);

  await expect(h.apply(object("Volume", "data", { spec: { size: "32Mi" } }))).rejects.toThrow(/can only grow/);
  await h.apply(object("Volume", "data", { spec: { size: "128Mi" } }));
  await h.until(Volumes, "data", ({ status }) => status?.sizeBytes === 128 * 2 ** 20);
  await h.attempt(["ssh", holder, "--", "poweroff"]);
  expect(await h.sh(other, `head -n 1 ${disk}; blockdev --getsize64 ${disk}`)).toBe(`written\n${128 * 2 ** 20}`);

  await remove(h, "left", "right");
  await h.until(Volumes, "data", (volume) => isReady(volume) && !volume.status?.holder);
  await h.hearth(["run", "last", "-v", "data"]);
  await expect(h.hearth(["delete", "volume", "data"])).rejects.toThrow(/used by VM "last"/);
  // The manager's deletions are not checked, which stands for one that comes just before the Volume's status.
  await h.hearth(["delete", "volume", "data", "--wait=false", "--as", MANAGER_USER]);
  await h.until(Volumes, "data", ({ status }) => status?.message?.includes('once VM "last" no longer has it'));
  await h.hearth(["stop", "last"]);
  await h.hearth(["start", "last"]);
  expect(await h.sh("last", `head -n 1 ${disk}`)).toBe("written");
  await remove(h, "last");
  await h.hearth(["wait", "volume/data", "--for=delete", "--timeout=60s"]);
}, 300_000);

test.concurrent("growth that has not happened can be taken back, and a Volume names a host that is missing", async () => {
  const volume = (size: string) => object("Volume", "modest", { spec: { size } });
  await h.apply(volume("64Mi"), object("Volume", "astray", { spec: { size: "1Mi", hostName: "absent" } }));
  await boot(h, { modest: { volumes: ["modest"] } });
  // This stands for a filesystem that can't hold so large a file.
  const pid = pidOf(await machines(() => h).runOf(await h.until(VirtualMachines, "modest", isReady)));
  const [, uid, gid] = /^Uid:\t(\d+).*\nGid:\t(\d+)/m.exec(await readFile(`/proc/${pid}/status`, "utf8"));
  const asItsUser = [`--reuid=${uid}`, `--regid=${gid}`, "--keep-groups"];
  await run("setpriv", [...asItsUser, "prlimit", `--pid=${pid}`, `--fsize=${2 ** 40}`]);
  await expect(h.apply(machine("modest", { disk: "256Mi" }))).rejects.toThrow(/spec\.disk.*can only grow/);
  await h.apply(volume("16Ti"));
  const applied = (holds: string) =>
    h.until(VirtualMachines, "modest", ({ status }) => conditionOf(status, "Applied")?.reason === holds);
  await applied("Failed");
  await h.apply(volume("96Mi"));
  await applied("UpToDate");
  expect(await h.sh("modest", "blockdev --getsize64 /dev/disk/by-id/virtio-modest")).toBe(`${96 * 2 ** 20}`);
  await h.until(Volumes, "astray", ({ status }) => status?.message === 'there is no host "absent"');
  await remove(h, "modest");
});

test.concurrent("a VM with a display serves a VNC screen with something on it", async () => {
  await boot(h, { screen: { display: true } });
  const path = join(h.folder, "screen.sock");
  const serving = h.begin(["vnc", "screen", "--socket", path]);
  await until("the socket", () => serving.output.stdout.includes(path));
  const viewer = connect(path);
  const chunks = viewer[Symbol.asyncIterator]();
  let unread = Buffer.alloc(0);
  const read = async (bytes: number): Promise<Buffer> => {
    while (unread.length < bytes) unread = Buffer.concat([unread, (await chunks.next()).value]);
    const taken = unread.subarray(0, bytes);
    unread = unread.subarray(bytes);
    return taken;
  };
  // RFB 3.8 with no password, a shared session, and then one whole frame in raw encoding.
  viewer.write(await read(12));
  expect([...(await read(2))]).toEqual([1, 1]);
  viewer.write(Buffer.of(1));
  await read(4);
  viewer.write(Buffer.of(1));
  const init = await read(24);
  await read(init.readUInt32BE(20));
  viewer.write(Buffer.concat([Buffer.of(3, 0, 0, 0, 0, 0), init.subarray(0, 4)]));
  const rectangles = (await read(4)).readUInt16BE(2);
  const colours = new Set();
  for (let count = 0; count < rectangles; count++) {
    const header = await read(12);
    const pixels = await read(header.readUInt16BE(4) * header.readUInt16BE(6) * 4);
    for (let at = 0; at < pixels.length; at += 4) colours.add(pixels.readUInt32LE(at));
  }
  expect(colours.size).toBeGreaterThan(1);
  viewer.destroy();
  serving.child.kill();
  await serving.ended;
  await remove(h, "screen");
});

test.concurrent("the web server example answers on its published port, and has no screen", async () => {
  await h.hearth(["apply", "-f", join(REPOSITORY, "examples/web-server.yaml")]);
  const page = async () => {
    const socket = await h.island.connect(8080);
    socket.write("GET / HTTP/1.0\r\n\r\n");
    return text(socket);
  };
  await h.until(VirtualMachines, "web", isReady);
  expect(await until("the page", page)).toContain("Hello from web");
  await expect(h.hearth(["vnc", "web"])).rejects.toThrow(/has no screen; set spec\.display/);
  await remove(h, "web");
});

test.concurrent("the CI runner example does its job and powers off", async () => {
  await h.hearth(["apply", "-f", join(REPOSITORY, "examples/ci-runner.yaml")]);
  expect(await h.hearth(["logs", "-f", "ci-runner"])).toContain("the job ended with status 0");
  await h.until(VirtualMachines, "ci-runner", ({ status }) => status?.phase === "Stopped");
});
