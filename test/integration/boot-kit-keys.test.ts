import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { kitKeyProblem } from "../../src/api/kit-keys.ts";
import { run } from "../../src/system/run.ts";
import { type KitGuest, kitGuests } from "../support/kit-guests.ts";
import { ensureImageTools } from "../support/oci-images.ts";
import type { GuestDisks } from "../support/test-host-guest.ts";
import { resultOf } from "../support/test-host-qemu.ts";

const REFUSED = "refused";
const CASES = [
  ...["ed25519", "rsa -b 2048", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521"].map((type) => [type, "", "image"]),
  ["ed25519", "restrict ", "image"],
  ["ed25519", 'No-Pty,no-port-forwarding,no-agent-forwarding,no-X11-forwarding,permitopen="a:1"\t', "image"],
  ["ed25519", `no-pty,command="echo 'only, this'" `, "only, this"],
  ["ed25519", 'command="echo \\"only, this\\"" ', REFUSED],
  ...[
    'from="10.0.2.2"',
    'environment="A=b"',
    'expiry-time="20990101"',
    "cert-authority",
    "restrict,pty",
    'permitlisten="1"',
    "no-user-rc",
  ].map((options) => ["ed25519", `${options} `, REFUSED]),
] as [type: string, prefix: string, outcome: string][];

const guests = kitGuests();
const lines: string[] = [];
let disks: GuestDisks;
let guest: KitGuest;

// An image's root, since there hearth adds an option of its own to each line.
beforeAll(async () => {
  await ensureImageTools();
  disks = await guests.disks({ layers: [[{ path: "empty" }]], config: { Env: ["FROM=image"] } });
  for (const [index, [type, prefix]] of CASES.entries()) {
    const file = join(disks.folder, `key${index}`);
    await run("ssh-keygen", ["-q", "-N", "", "-C", 'a "comment', "-f", file, "-t", ...type.split(" ")]);
    lines.push(prefix + (await readFile(`${file}.pub`, "utf8")).trim());
  }
  disks.settings.authorizedKeys = lines;
  guest = await guests.boot(disks);
});

it.each(CASES.map((each, index) => [...each, index] as const))(
  "%s with %j: %s",
  async (_type, _prefix, outcome, index) => {
    const { stdout, stderr } = await resultOf(guest.ssh("echo $FROM", ["-n", "-i", join(disks.folder, `key${index}`)]));
    expect(stderr.includes("Permission denied") ? REFUSED : stdout.trim()).toBe(outcome);
    expect(kitKeyProblem(lines[index] ?? "") !== undefined).toBe(outcome === REFUSED);
  },
);
