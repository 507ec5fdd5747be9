import { generateKeyPairSync } from "node:crypto";
import { expect, it } from "vitest";
import { type GuestSettings, kitKernelArguments, settingsDrive } from "./settings.ts";

const pem = { format: "pem", type: "pkcs8" } as const;
const network = { address: "10.0.2.15/24", gateway: "10.0.2.2", dns: "10.0.2.3", mtu: 1500 };
const settings: GuestSettings = {
  hostname: "web",
  instanceID: "i-0123abcd",
  network,
  sshHostKey: generateKeyPairSync("ed25519").privateKey.export(pem).toString(),
  authorizedKeys: ["ssh-ed25519 AAAA me"],
};

it("makes the same whole sectors from the same settings", () => {
  expect(settingsDrive(settings).length % 512).toBe(0);
  expect(settingsDrive(settings)).toEqual(settingsDrive({ ...settings }));
});

it.each([
  [1, "128.0.0.0"],
  [22, "255.255.252.0"],
  [32, "255.255.255.255"],
])("writes the prefix /%i as %s", (prefix, netmask) => {
  const drive = settingsDrive({ ...settings, network: { ...network, address: `10.0.2.15/${prefix}` } });
  expect(drive.toString("latin1")).toContain(`\0${netmask}\n`);
});

it.each<[string, Partial<GuestSettings>]>([
  ["hostname", { hostname: "a\nb" }],
  ["authorizedKeys", { authorizedKeys: ["one\ntwo"] }],
  ["network.address", { network: { ...network, address: "10.0.2.15" } }],
  ["network.address", { network: { ...network, address: "10.0.2.15/33" } }],
  ["network.gateway", { network: { ...network, gateway: "router" } }],
  ["network.dns", { network: { ...network, dns: "" } }],
  ["network.mtu", { network: { ...network, mtu: 0 } }],
  ["sshHostKey", { sshHostKey: "not a key" }],
  ["sshHostKey", { sshHostKey: generateKeyPairSync("x25519").privateKey.export(pem).toString() }],
])("refuses a bad %s by name", (field, change) => {
  expect(() => settingsDrive({ ...settings, ...change })).toThrow(`${field} must`);
});

it("tells only an emulated guest the rate of its clock", async () => {
  expect(await kitKernelArguments({ accelerator: "tcg" })).toContainEqual(
    expect.stringMatching(/^tsc_early_khz=\d{6,7}$/),
  );
  expect((await kitKernelArguments({ accelerator: "kvm" })).join(" ")).not.toContain("tsc");
});
