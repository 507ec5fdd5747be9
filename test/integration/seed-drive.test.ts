import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { parse } from "yaml";
import { newEd25519Key, publicKeyLine } from "../../src/api/ssh-keys.ts";
import { BOOT_HOOK } from "../../src/guest/cloud-init/guest-scripts.ts";
import { writeSeedDrive } from "../../src/guest/cloud-init/seed-drive.ts";
import { seedFiles } from "../../src/guest/cloud-init/seed-files.ts";
import { ensurePackages } from "../support/apt.ts";

const folder = mkdtempSync(join(tmpdir(), "hearth-seed-"));
afterAll(() => rmSync(folder, { recursive: true }));

const hostKey = newEd25519Key();
const SETTINGS = {
  hostname: "web",
  instanceID: "i-00000001",
  mac: "52:54:00:12:34:56",
  network: { address: "10.0.2.15/24", gateway: "10.0.2.2", dns: "10.0.2.3", mtu: 1400 },
  sshHostKey: hostKey.export({ format: "pem", type: "pkcs8" }).toString(),
  authorizedKeys: ['command="echo $(id)" ssh-ed25519 AAAA a: b', "ssh-rsa BBBB 'zoë'"],
};
const asCloudInit = (text: string) => parse(text, { version: "1.1" });

function partsOf(userData?: Buffer): string[] {
  const message = seedFiles({ ...SETTINGS, userData })["user-data"];
  return message
    .split(`\n--${/boundary="(.*)"/.exec(message)?.[1]}`)
    .slice(1, -1)
    .map((part) => part.slice(1));
}
const bodyOf = (part: string) => Buffer.from(part.split("\n\n")[1], "base64").toString();

test("the seed is a private ISO named cidata, with a host key that OpenSSH reads", async () => {
  await ensurePackages({ genisoimage: "isoinfo" });
  const path = join(folder, "seed.img");
  await writeSeedDrive(path, { ...SETTINGS, authorizedKeys: [] });
  await writeSeedDrive(path, SETTINGS);
  expect([readdirSync(folder), statSync(path).mode & 0o777]).toEqual([["seed.img"], 0o600]);

  const isoinfo = (...args: string[]) => execFileSync("isoinfo", ["-R", "-i", path, ...args]).toString();
  expect(isoinfo("-d")).toContain("Volume id: cidata\n");
  expect(isoinfo("-l")).toMatch(/-r[w-]------- +1 +0 +0 .* hearth-host-key/);
  expect(isoinfo("-x", "/hearth-authorized-keys")).toBe(`${SETTINGS.authorizedKeys.join("\n")}\n`);
  expect(asCloudInit(isoinfo("-x", "/network-config")).config).toMatchObject([
    { mac_address: SETTINGS.mac, mtu: 1400, subnets: [{ address: "10.0.2.15/24", gateway: "10.0.2.2" }] },
  ]);
  writeFileSync(join(folder, "key"), isoinfo("-x", "/hearth-host-key"), { mode: 0o600 });
  expect(
    execFileSync("ssh-keygen", ["-y", "-f", join(folder, "key")])
      .toString()
      .trim(),
  ).toBe(publicKeyLine(hostKey));
});

test("names stay text in YAML", () => {
  const names = fc.oneof(
    fc.constantFrom("no", "null", "1e3", "010", "1:30", "2025-04-01"),
    fc.string({ maxLength: 64 }),
  );
  fc.assert(
    fc.property(names, (name) => {
      const metaData = asCloudInit(seedFiles({ ...SETTINGS, hostname: name, instanceID: name })["meta-data"]);
      expect(metaData).toMatchObject({ "local-hostname": name, "instance-id": name });
    }),
    { numRuns: 30 },
  );
});

test("user data is a part of its own after hearth's hook, and a MIME message is nested whole", () => {
  expect(partsOf().map(bodyOf)).toEqual([BOOT_HOOK]);
  const config = "#cloud-config\nbootcmd: [echo zoë]\n";
  expect(partsOf(gzipSync(`\ufeff${config.replaceAll("\n", "\r\n")}`)).map(bodyOf)).toEqual([BOOT_HOOK, config]);
  // Such as that of another VM, whose boundary must not be taken for this one's.
  const message = seedFiles(SETTINGS)["user-data"];
  expect(partsOf(Buffer.from(message))).toEqual([partsOf()[0], message]);
});

test("settings that would corrupt the seed are refused", () => {
  expect(() => seedFiles({ ...SETTINGS, authorizedKeys: ["a\nb"] })).toThrow(/line breaks/);
  expect(() => seedFiles({ ...SETTINGS, mac: "52:54" })).toThrow(/mac must be/);
  expect(() => seedFiles({ ...SETTINGS, sshHostKey: "secret" })).toThrow(/^sshHostKey must be an ed25519/);
});
