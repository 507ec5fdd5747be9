import { createHash, createPrivateKey } from "node:crypto";
import { stringify } from "yaml";
import { openSshPrivateKey } from "../../api/ssh-keys.ts";
import { isMime, plainUserData } from "../../api/user-data.ts";
import { type GuestSettings, MAX_HOSTNAME_LENGTH, settingsDrive } from "../settings.ts";
import { BOOT_HOOK, DEFAULT_USER_MARK, SEED_FILES } from "./guest-scripts.ts";

export type SeedSettings = GuestSettings & { mac: string; userData?: Buffer };

/** The contents of a NoCloud seed, by file name. */
export function seedFiles(settings: SeedSettings): Record<string, string | Buffer> {
  // This comes first, since it throws for settings that no guest could apply.
  const forAgent = settingsDrive({ ...settings, userData: undefined });
  if (!/^[0-9a-f]{2}(:[0-9a-f]{2}){5}$/i.test(settings.mac)) {
    throw new Error(`mac must be like 52:54:00:12:34:56, but is "${settings.mac}"`);
  }
  const hostKey = openSshPrivateKey(createPrivateKey(settings.sshHostKey));
  const metaData = {
    "instance-id": settings.instanceID,
    "local-hostname": settings.hostname.slice(0, MAX_HOSTNAME_LENGTH),
    "public-keys": [DEFAULT_USER_MARK],
  };
  // Defaults that user data may override. The key spares the guest making its own, which is slow under emulation.
  const vendorData = { ssh_keys: { ed25519_private: hostKey }, updates: { network: { when: ["boot"] } } };
  return {
    "meta-data": yaml(metaData),
    "network-config": yaml(networkConfig(settings)),
    "vendor-data": `#cloud-config\n${yaml(vendorData)}`,
    "user-data": withBootHook(plainUserData(settings.userData ?? Buffer.alloc(0))),
    [SEED_FILES.hostKey]: hostKey,
    [SEED_FILES.user]: settings.user?.name ?? "",
    [SEED_FILES.settings]: forAgent,
    [SEED_FILES.keys]: settings.authorizedKeys.map((line) => `${line}\n`).join(""),
  };
}

/** Version 1 is the one that every renderer of cloud-init takes in full. */
function networkConfig({ mac, network: { address, gateway, dns, mtu, dhcp } }: SeedSettings): object {
  const subnets = dhcp
    ? [{ type: "dhcp4" }, { type: "static", address }]
    : [{ type: "static", address, gateway, dns_nameservers: [dns] }];
  return {
    version: 1,
    config: [{ type: "physical", name: "eth0", mac_address: mac.toLowerCase(), mtu: dhcp ? undefined : mtu, subnets }],
  };
}

/** cloud-init reads YAML 1.1, where a bare "no" is false and a bare MAC address can be a number. */
function yaml(value: object): string {
  return stringify(value, { defaultStringType: "QUOTE_DOUBLE", defaultKeyType: "PLAIN", doubleQuotedAsJSON: true });
}

/**
 * The user's data stays a part of its own, which hearth neither parses nor merges. The hook goes
 * beside it because user data can turn vendor data off.
 */
function withBootHook(userData: Buffer): string {
  const parts = [mimePart("text/cloud-boothook", "hearth", Buffer.from(BOOT_HOOK))];
  // cloud-init tells the format of a text/plain part from its first line.
  if (userData.length > 0) parts.push(isMime(userData) ? `${userData}` : mimePart("text/plain", "user-data", userData));
  const boundary = `hearth-${createHash("sha256").update(userData).digest("hex").slice(0, 32)}`;
  return [
    `Content-Type: multipart/mixed; boundary="${boundary}"\nMIME-Version: 1.0\n`,
    ...parts.map((part) => `--${boundary}\n${part}`),
    `--${boundary}--\n`,
  ].join("\n");
}

function mimePart(type: string, name: string, body: Buffer): string {
  return [
    `Content-Type: ${type}; charset="utf-8"`,
    "Content-Transfer-Encoding: base64",
    `Content-Disposition: attachment; filename="${name}"`,
    "",
    body.toString("base64").replace(/.{76}/g, "$&\n"),
  ].join("\n");
}
