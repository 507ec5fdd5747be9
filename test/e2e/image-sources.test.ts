// Images from short names, through a mirror on loopback, and from Volumes.
import { createHash } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { MachineImages, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { remove, sharedInstallation } from "../support/suite.ts";
import { realKit } from "../support/test-host-guest.ts";

const h = sharedInstallation();
const imageNamed = async (name: string) => (await h.api()).get(MachineImages, keyFor(name));

describe("a short name", () => {
  const UBUNTU = "/mirror/cloud-images.ubuntu.com/releases/24.04/release";
  const DEBIAN = "/mirror/cloud.debian.org/images/cloud/trixie/latest";
  const files = new Map<string, Buffer | string>();
  const server = createServer((request, response) => {
    const body = files.get(request.url ?? "");
    response.writeHead(body ? 200 : 404).end(body);
  });
  let env: Record<string, string>;
  let starter: string;
  let disk: Buffer;
  let asUser: string[];

  beforeAll(async () => {
    env = { HEARTH_IMAGE_MIRROR: `http://127.0.0.1:${await h.island.listen(server)}/mirror/` };
    starter = join(await realKit(), "starter.img");
    disk = gzipSync(await readFile(starter));
    asUser = ["--kubeconfig", join(h.folder, "user.kubeconfig")];
    await writeFile(join(h.folder, "user.kubeconfig"), await h.hearth(["user", "kubeconfig", "ann", "-n", "default"]));
  });

  test("is listed, tells a user who can get it, and works for the user once that is done", async () => {
    const file = "ubuntu-24.04-server-cloudimg-amd64.img";
    files.set(`${UBUNTU}/${file}`, disk);
    files.set(`${UBUNTU}/SHA256SUMS`, `${createHash("sha256").update(disk).digest("hex")} *${file}\n`);
    const list = () => h.hearth(["image", "list", ...asUser]);
    expect(await list()).toMatch(/^READY-MADE .*^debian .*^ubuntu-24\.04 +Ubuntu 24\.04 LTS +cloud-images/ms);
    const run = ["run", "job", "--rm", "--image", "ubuntu-24.04", ...asUser, "--", "hostname"];
    await expect(h.hearth(run, { env })).rejects.toThrow('gets it with "hearth image import ubuntu-24.04"');

    await h.hearth(["image", "import", "ubuntu-24.04"], { env });
    expect(await h.hearth(run, { env })).toBe("job\n");
    expect((await list()).match(/^ubuntu-24\.04 +\S+/gm)).toEqual([expect.stringMatching(/ kit$/)]);
  });

  test("fails on a wrong checksum, and is fetched again by the next run", async () => {
    const file = "debian-13-generic-amd64.qcow2";
    files.set(`${DEBIAN}/${file}`, disk).set(`${DEBIAN}/SHA512SUMS`, `${"0".repeat(128)}  ${file}\n`);
    const run = ["run", "job", "--rm", "--image", "debian-13-cloud", "--", "hostname"];
    await expect(h.hearth(run, { env })).rejects.toThrow("but the published one is 0000");
    files.set(`${DEBIAN}/SHA512SUMS`, `${createHash("sha512").update(disk).digest("hex")}  ${file}\n`);
    expect(await h.hearth(run, { env })).toBe("job\n");
  });

  test("gives way to an image that has the name", async () => {
    await h.hearth(["image", "import", "debian", starter]);
    await h.hearth(["run", "job", "--rm", "--image", "debian", "--", "test", "!", "-e", "/etc/debian_version"]);
    expect((await imageNamed("debian"))?.spec).toEqual({ path: starter });
  });

  test("that is wrong gets a clear error", async () => {
    await expect(h.hearth(["image", "import", "plan9"])).rejects.toThrow("is not a short name");
    await expect(h.hearth(["run", "job", "--rm", "--image", "rocky"])).rejects.toThrow("as in rocky-9 or rocky-10");
    await expect(h.hearth(["image", "import", "arch"], { env: { HEARTH_IMAGE_MIRROR: "here" } })).rejects.toThrow(
      "HEARTH_IMAGE_MIRROR is not a valid",
    );
    await expect(h.hearth(["image", "import", "local", starter, "--checksums", "http://127.0.0.1/"])).rejects.toThrow(
      "goes with url",
    );
  });
});

describe("a Volume", () => {
  const volume = (name: string, spec: object) => ({ kind: "Volume", metadata: { name }, spec });

  test("becomes an image once no guest has it open, and that is no more open than it was", async () => {
    await h.apply(volume("data", { size: "64Mi", image: "starter" }));
    const write = "mount /dev/disk/by-volume/data /mnt && echo made >/mnt/mark && umount /mnt";
    await h.hearth([
      "run",
      "writer",
      "--volume",
      "data",
      "--egress",
      "none",
      "--",
      "sh",
      "-c",
      `mkdir -p /mnt; ${write}`,
    ]);
    await h.apply({ kind: "MachineImage", metadata: { name: "copy" }, spec: { fromVolume: "data" } });
    await h.until(MachineImages, "copy", ({ status }) => status?.message === "waiting for the VM to be stopped");
    await h.hearth(["stop", "writer"]);
    const { status } = await h.until(MachineImages, "copy", isReady);
    expect(status).toMatchObject({ egress: "none", content: { boot: "kit", sizeBytes: 64 << 20 } });

    expect(await h.hearth(["run", "reader", "--image", "copy", "--", "cat", "/mark"])).toBe("made\n");
    expect((await h.until(VirtualMachines, "reader", isReady)).spec.egress).toBe("none");
    await h.hearth(["kubectl", "create", "namespace", "other"]);
    await expect(h.hearth(["run", "job", "--rm", "--image", "copy", "-n", "other"])).rejects.toThrow(
      "does not list other",
    );
    await remove(h, "reader");
  });

  test("boots as its content says, whatever image it began with", async () => {
    const bootSector =
      "printf '\\353' | dd of=$0 conv=notrunc; printf '\\125\\252' | dd of=$0 bs=1 seek=510 conv=notrunc";
    const line = `dd if=/dev/zero of=$0 bs=4096 count=1; ${bootSector}; sync`;
    await h.hearth(["start", "writer"]);
    await h.hearth(["exec", "writer", "--", "sh", "-ec", line, "/dev/disk/by-volume/data"]);
    await remove(h, "writer");
    await h.hearth(["image", "import", "firmware", "volume/data"]);
    expect(await imageNamed("firmware")).toMatchObject({
      spec: { fromVolume: "default/data", namespaces: ["default"] },
      status: { content: { boot: "bios" } },
    });
    await expect(h.hearth(["image", "import", "firmware", "volume/data"])).rejects.toThrow("may have changed since");
  });

  test("that is blank, missing or on shared storage is refused", async () => {
    await h.apply(volume("blank", { size: "8Mi" }), volume("shared", { size: "8Mi", driver: "longhorn" }));
    await h.until(Volumes, "blank", isReady);
    const importing = (name: string) => h.hearth(["image", "import", "bad", `volume/${name}`]);
    await expect(importing("blank")).rejects.toThrow("has no partition table and no ext2");
    await expect(importing("absent")).rejects.toThrow('there is no Volume "absent" in default');
    await expect(importing("shared")).rejects.toThrow("is on shared storage");
  });
});
