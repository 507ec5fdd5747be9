// A cloud image takes minutes to boot under emulation, so each boot answers many questions.
import { createReadStream } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { MachineImages, VirtualMachines } from "../../src/api/kinds.ts";
import { keyFor } from "../../src/api/meta.ts";
import { sha256File } from "../../src/system/files.ts";
import { run } from "../../src/system/run.ts";
import { cloudImage } from "../support/cloud-image.ts";
import { type Installation, startInstallation } from "../support/installation.ts";
import { sshOptions } from "../support/test-host-qemu.ts";
import { until } from "../support/wait.ts";

const BOOT_MS = 14 * 60_000;
let site: Installation;
const read = (name: string) => readFile(join(site.folder, name), "utf8");

beforeAll(async () => {
  const image = await cloudImage();
  site = await startInstallation();
  const port = await site.island.listen(createServer((_, response) => createReadStream(image).pipe(response)));
  const spec = { url: `http://127.0.0.1:${port}/debian`, sha256: await sha256File(image) };
  for (const name of ["first", "second", "inline", "host"]) {
    await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(site.folder, name)]);
  }
  await site.apply(
    { kind: "MachineImage", metadata: { name: "debian" }, spec },
    { kind: "MachineImage", metadata: { name: "debian-uefi" }, spec: { ...spec, boot: "uefi" } },
    { kind: "Credential", metadata: { name: "first" }, spec: { publicKey: await read("first.pub") } },
    { kind: "Credential", metadata: { name: "second" }, spec: { publicKey: await read("second.pub") } },
    { kind: "Volume", metadata: { name: "data" }, spec: { size: "64Mi" } },
  );
}, BOOT_MS);
afterAll(() => site?.destroy());

async function boot(name: string, spec: object): Promise<void> {
  const common = { memory: "512Mi", disk: "3Gi", egress: "none", ports: [{ guest: 22 }], credentials: ["first"] };
  await site.apply({ kind: "VirtualMachine", metadata: { name }, spec: { ...common, ...spec } });
  await site.hearth(["wait", "--for=condition=Ready", `vm/${name}`, `--timeout=${BOOT_MS}ms`]);
}

/** cloud-init's own "status --wait" would take many seconds of the guest's CPU. */
function cloudInitErrors(vm: string): Promise<string[]> {
  const line = "until [ -e /run/cloud-init/result.json ]; do sleep 2; done; cat /run/cloud-init/result.json";
  return site.sh(vm, line).then((result) => JSON.parse(result).v1.errors);
}

/** Logs in with OpenSSH alone, trusting only the host key in the VM's status. Resolves to who that made us, or why not. */
async function login(vm: string, user: string, key: string): Promise<string> {
  const { status } = await site.until(VirtualMachines, vm, ({ status }) => status?.ports);
  const knownHosts = join(site.folder, "known-hosts");
  await writeFile(knownHosts, `guest ${status?.sshHostKeys?.[0]}\n`);
  const options = sshOptions(status?.ports?.[0]?.host ?? 0, join(site.folder, key), knownHosts);
  const { stdout, stderr } = await site.beginInside(["ssh", "-n", "-l", user, ...options, "127.0.0.1", "id -un"]).ended;
  return (stdout || stderr).trim();
}

test("a downloaded qcow2 is known by its content", async () => {
  const { status } = await site.until(MachineImages, "debian", ({ status }) => status?.phase === "Ready", BOOT_MS);
  expect(status?.content).toMatchObject({ format: "qcow2", boot: "bios", architecture: "x86_64", sizeBytes: 2 ** 30 });
});

describe("by BIOS, with multipart user data", () => {
  const parts = {
    "text/cloud-config":
      "#cloud-config\r\nruncmd:\r\n  - echo runcmd >>/var/once\r\nbootcmd:\r\n  - echo boot >>/var/always\r\n",
    "text/x-shellscript": "#!/bin/sh\necho script >>/var/once\n",
    "text/jinja2": "## template: jinja\n#!/bin/sh\necho {{ v1.local_hostname }} >>/var/once\n",
  };
  const userData = [
    'Content-Type: multipart/mixed; boundary="cut"\nMIME-Version: 1.0\n',
    ...Object.entries(parts).map(([type, body]) => `--cut\nContent-Type: ${type}\n\n${body}`),
    "--cut--\n",
  ].join("\n");
  const spec = { image: "debian", userData, volumes: ["data"] };
  const ONCE = "runcmd\nscript\nweb";

  beforeAll(() => boot("web", spec), BOOT_MS);

  test("root and the default user accept the user's key as soon as the VM is Ready", async () => {
    expect([await login("web", "debian", "first"), await login("web", "root", "first")]).toEqual(["debian", "root"]);
    expect(await login("web", "root", "second")).toContain("Permission denied");
    expect(await site.hearth(["logs", "web"])).toContain("hearth: ready");
  });

  test("it has its name, its volume, and a root grown to spec.disk", async () => {
    const facts = "hostname; blockdev --getsize64 /dev/disk/by-id/virtio-data; df -BM --output=size / | tail -n 1";
    const [name, volumeBytes, root] = (await site.sh("web", `test ! -e /sys/firmware/efi && ${facts}`)).split("\n");
    expect([name, Number(volumeBytes)]).toEqual(["web", 64 << 20]);
    expect(Number.parseInt(root, 10)).toBeGreaterThan(2900);
  });

  test("its guest agent runs commands as any user, ends them at a timeout, and freezes the root for a snapshot", async () => {
    expect(await site.hearth(["exec", "web", "-u", "debian", "--", "id", "-un"])).toBe("debian\n");
    expect((await site.attempt(["exec", "web", "--timeout", "1", "--", "sleep", "600"])).status).toBe(124);
    await site.hearth(["snapshot", "web", "frozen", "--no-memory"]);
    expect(await site.hearth(["exec", "web", "--", "sh", "-c", "touch /thawed && echo written"])).toBe("written\n");
    await site.hearth(["delete", "snapshot", "frozen"]);
  });

  test("every part runs", async () => {
    expect(await cloudInitErrors("web")).toEqual([]);
    expect(await site.sh("web", "sort /var/once")).toBe(ONCE);
  });

  test("its status has the outcome of its user data", async () => {
    await site.until(VirtualMachines, "web", ({ status }) => status?.exitCodes?.userData === 0);
  });

  test("it is given a user and a mounted Volume while it runs, and its root grows", async () => {
    await site.hearth(["volume", "create", "later", "--size", "32Mi"]);
    await site.hearth(["set", "web", "--sudo-user", "dev:1500", "--volume", "later:/later", "--disk", "4Gi"]);
    expect(await login("web", "dev", "first")).toBe("dev");
    const [owner, root] = (await site.sh("web", "stat -c %U /later; df -BM --output=size / | tail -n 1")).split("\n");
    expect([owner, Number.parseInt(root, 10) > 3900]).toEqual(["dev", true]);
    await site.hearth(["set", "web", "--detach", "later"]);
    await (await site.api()).patch(VirtualMachines, keyFor("web", "default"), { spec: { user: null } });
    await until("its keys to go", async () => (await login("web", "dev", "first")).includes("Permission denied"));
  });

  test("it goes on after a pause, with the right time and its logins", async () => {
    const bootID = await site.sh("web", "cat /proc/sys/kernel/random/boot_id");
    for (const change of ["pause", "resume"]) await site.hearth([change, "web"]);
    const earliest = Math.floor(Date.now() / 1000) - 1;
    expect(Number(await site.sh("web", "date +%s"))).toBeGreaterThanOrEqual(earliest);
    expect(await site.sh("web", "cat /proc/sys/kernel/random/boot_id")).toBe(bootID);
    expect(await login("web", "debian", "first")).toBe("debian");
  });

  test("it is rolled back with its memory and its Volume, and is not forked while it runs", async () => {
    const write = (text: string) =>
      site.sh("web", `echo ${text} | tee /run/note /var/note | dd of=/dev/disk/by-id/virtio-data conv=sync,fsync`);
    await write("good");
    await site.hearth(["snapshot", "web", "good"]);
    await write("bad!");
    await site.hearth(["rollback", "web", "good"]);
    const read =
      "sync; echo 3 >/proc/sys/vm/drop_caches; cat /run/note /var/note; head -c 4 /dev/disk/by-id/virtio-data";
    expect(await site.sh("web", read)).toBe("good\ngood\ngood");
    expect(await login("web", "debian", "first")).toBe("debian");
    await site.hearth(["delete", "snapshot", "good"]);
    expect((await site.attempt(["fork", "web"])).stderr).toContain("can't take a new identity");
  });

  test("the next boot changes the keys, and runs no part again", async () => {
    await site.hearth(["stop", "web"]);
    await boot("web", { ...spec, disk: "4Gi", action: "start", credentials: ["second"] });
    for (const user of ["root", "debian"]) {
      expect(await login("web", user, "second")).toBe(user);
      expect(await login("web", user, "first")).toContain("Permission denied");
    }
    expect(await cloudInitErrors("web")).toEqual([]);
    expect(await site.sh("web", "sort /var/once; cat /var/always")).toBe(`${ONCE}\nboot\nboot`);
  });

  test("an sshd that prints its settings in mixed case gets the same configuration", async () => {
    const mixedCase = `#!/bin/sh\n/usr/sbin/sshd.real "$@" | sed 's/^authorizedkeysfile/AuthorizedKeysFile/; s/^port/Port/'`;
    const ours = "/etc/ssh/sshd_config.d/00-00-hearth.conf";
    const before = await site.sh("web", `cat ${ours}`);
    expect(before).toContain("AuthorizedKeysFile .ssh/authorized_keys");
    const steps = [
      `cat >/tmp/sshd <<'END'\n${mixedCase}\nEND`,
      "mv /usr/sbin/sshd /usr/sbin/sshd.real && install /tmp/sshd /usr/sbin/sshd",
      `rm ${ours}; sh /etc/ssh/hearth/prepare-sshd`,
      `mv /usr/sbin/sshd.real /usr/sbin/sshd; cat ${ours}`,
    ];
    expect(await site.sh("web", steps.join("\n"))).toBe(before);
  });

  test("a VM from a copy of its disk has a machine id of its own", async () => {
    const original = await site.sh("web", "cat /etc/machine-id");
    await site.hearth(["stop", "web"]);
    await site.hearth(["image", "import", "golden", "vm/web"]);
    await site.hearth(["delete", "vm", "web"]);
    await boot("copy", { image: "golden", disk: "4Gi", stopGraceSeconds: 0 });
    const own = await site.sh("copy", "cat /etc/machine-id");
    expect(own).toMatch(/^[0-9a-f]{32}$/);
    expect(own).not.toBe(original);
    await site.hearth(["delete", "vm", "copy"]);
  });
});

describe("by UEFI, with a Windows editor's cloud-config that takes SSH into its own hands", () => {
  beforeAll(async () => {
    const settings = {
      user: { name: "zoe" },
      disable_root: true,
      vendor_data: { enabled: false },
      ssh_authorized_keys: [await read("inline.pub"), await read("first.pub")],
      ssh_keys: { ed25519_private: await read("host"), ed25519_public: await read("host.pub") },
      write_files: [
        { path: "/etc/ssh/sshd_config", content: "UsePAM yes\nPermitRootLogin no\nAllowUsers zoe\n" },
        { path: "/root/.ssh/authorized_keys", content: "" },
        { path: "/var/greeting", content: "héllo ✓" },
      ],
    };
    const lines = Object.entries(settings).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
    await site.hearth(["folder", "share", "site", site.folder, "--read-only"]);
    const mounts = [{ path: "/site", folder: "site" }];
    const userData = ["\ufeff#cloud-config", ...lines, ""].join("\r\n");
    await boot("locked", { image: "debian-uefi", userData, mounts, user: { name: "dev" } });
  }, BOOT_MS);

  test("it has its shared folder and its user from the first boot", async () => {
    expect(await site.sh("locked", "id -u; stat -c %U /site/first.pub")).toBe("1000\ndev");
  });

  test("both the user's settings and hearth's hold", async () => {
    expect(await site.sh("root@locked", "test -d /sys/firmware/efi && cat /var/greeting")).toBe("héllo ✓");
    for (const key of ["inline", "first"]) expect(await login("locked", "zoe", key)).toBe("zoe");
    expect(await login("locked", "root", "first")).toBe("root");
    expect(await login("locked", "root", "inline")).toContain('Please login as the user "zoe"');
  });

  test("hearth's login outlasts a new sshd_config and a reload", async () => {
    await site.sh(
      "root@locked",
      "printf 'UsePAM yes\\nPermitRootLogin no\\n' >/etc/ssh/sshd_config && systemctl reload ssh",
    );
    const effective = () => site.sh("root@locked", "sshd -T | grep -e ^permitrootlogin -e ^allowusers");
    expect(await until("sshd to listen again", effective)).toBe("permitrootlogin without-password");
  });
});
