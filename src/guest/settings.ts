import { createPrivateKey, type KeyObject } from "node:crypto";
import { readFile } from "node:fs/promises";
import { isIP, isIPv4 } from "node:net";
import { withImageSession } from "../api/kit-keys.ts";
import { openSshPrivateKey } from "../api/ssh-keys.ts";
import { ARCHITECTURE } from "../system/architecture.ts";
import { cpioArchive } from "./kit/cpio.ts";
import { type Workload, workloadFiles } from "./settings-workload.ts";

export interface GuestSettings extends Workload {
  hostname: string;
  instanceID: string;
  /** A restored guest must be told these two, which it otherwise has from its hardware and its disk. */
  mac?: string;
  machineID?: string;
  /** `address` is in CIDR form, such as 10.0.2.15/24. With `dhcp` it is a second one, and the LAN gives all else. */
  network: { address: string; gateway: string; dns: string; mtu: number; dhcp?: boolean };
  /** An ed25519 private key, as PKCS#8 PEM. */
  sshHostKey: string;
  /** Lines of authorized_keys for root. */
  authorizedKeys: string[];
}

/** The line that the boot kit prints on the serial console once SSH is listening. */
export const READY_MARKER = "hearth: ready";

/** Starts the line that gives the cause when the boot kit gives up. The guest then powers off. */
export const FAILURE_MARKER = "hearth: boot failed: ";

const SETTINGS_VERSION = 1;
export const MAX_HOSTNAME_LENGTH = 64;

/** The raw image of the read-only disk that carries a guest's settings. It holds the host key. */
export function settingsDrive(settings: GuestSettings): Buffer {
  const files = {
    version: lines("version", [String(SETTINGS_VERSION)]),
    hostname: lines("hostname", [settings.hostname.slice(0, MAX_HOSTNAME_LENGTH)]),
    "instance-id": lines("instanceID", [settings.instanceID]),
    ...(settings.mac && { mac: lines("mac", [settings.mac]) }),
    ...(settings.machineID && { "machine-id": lines("machineID", [settings.machineID]) }),
    ...networkFiles(settings.network),
    "host-key": dropbearKey(settings.sshHostKey),
    "openssh-host-key": openSshPrivateKey(ed25519Key(settings.sshHostKey)),
    "authorized-keys": lines("authorizedKeys", settings.authorizedKeys),
    "image-authorized-keys": lines("authorizedKeys", settings.authorizedKeys.map(withImageSession)),
    ...workloadFiles(settings),
  };
  const modeOf = (path: string): number => (path === "user-data" ? 0o700 : 0o600);
  return cpioArchive(Object.entries(files).map(([path, data]) => ({ kind: "file", path, mode: modeOf(path), data })));
}

/** The kernel command line for the boot kit, as words. */
export async function kitKernelArguments(options: {
  accelerator: "kvm" | "tcg";
  display?: boolean;
}): Promise<string[]> {
  // The last console named is /dev/console.
  const consoles = [...(options.display ? ["console=tty0"] : []), `console=${ARCHITECTURE.serialConsole}`];
  const always = [...consoles, "quiet", "panic=-1", "net.ifnames=0", "cryptomgr.notests", "no_timer_check"];
  if (options.accelerator === "kvm") return always;
  return [
    ...always,
    // An emulated guest reads the host's own counter, and hangs measuring it when the host is busy.
    `tsc_early_khz=${await hostTscKHz()}`,
    "tsc=reliable",
    // It may still fail to measure its timer, which native/guest/boot/timer.go checks. Without a timer, Linux would hang
    // starting a second CPU, so that waits until after the check.
    "hearth.emulated",
    "maxcpus=1",
    // Patching code is slow under emulation, and so are these initcalls. Two tidy tracefs's listings. The third tests the
    // jitter generator, which only FIPS mode needs, and which /dev/random does not use.
    "noreplace-smp",
    "initcall_blacklist=ftrace_check_for_weak_functions,trace_eval_init,jent_mod_init",
  ];
}

/** Linux derives BogoMIPS from the counter's rate, whereas "cpu MHz" follows frequency scaling. */
async function hostTscKHz(): Promise<number> {
  const bogomips = /^bogomips\s*:\s*([\d.]+)/im.exec(await readFile("/proc/cpuinfo", "utf8"))?.[1];
  if (!bogomips) throw new Error("/proc/cpuinfo has no bogomips line, so an emulated guest's clock can't be set");
  return Math.round(Number(bogomips) * 500);
}

function lines(field: string, values: string[]): string {
  if (values.some((value) => /[\0\r\n]/.test(value))) throw new Error(`${field} must not contain line breaks or NUL`);
  return values.map((value) => `${value}\n`).join("");
}

function networkFiles({ address: cidr, gateway, dns, mtu, dhcp }: GuestSettings["network"]): Record<string, string> {
  const [, address = "", prefix] = /^(.*)\/([1-9]|[12]\d|3[0-2])$/.exec(cidr) ?? [];
  if (!isIPv4(address)) throw new Error(`network.address must be like 10.0.2.15/24, but is "${cidr}"`);
  if (!isIPv4(gateway)) throw new Error(`network.gateway must be an IPv4 address, but is "${gateway}"`);
  if (!isIP(dns)) throw new Error(`network.dns must be an IP address, but is "${dns}"`);
  if (!Number.isInteger(mtu) || mtu < 68 || mtu > 65535) {
    throw new Error(`network.mtu must be from 68 to 65535, but is ${mtu}`);
  }
  const mask = -1 << (32 - Number(prefix));
  const netmask = [24, 16, 8, 0].map((shift) => (mask >>> shift) & 255).join(".");
  return {
    address: `${address}\n`,
    netmask: `${netmask}\n`,
    gateway: `${gateway}\n`,
    dns: `${dns}\n`,
    mtu: `${mtu}\n`,
    ...(dhcp && { dhcp: "" }),
  };
}

/** dropbear's own format: two SSH strings, the key's type and then its seed and public half. */
function dropbearKey(pem: string): Buffer {
  const { d = "", x = "" } = ed25519Key(pem).export({ format: "jwk" });
  const pair = Buffer.concat([Buffer.from(d, "base64url"), Buffer.from(x, "base64url")]);
  return Buffer.concat([Buffer.from("ssh-ed25519"), pair].flatMap((part) => [Buffer.of(0, 0, 0, part.length), part]));
}

function ed25519Key(pem: string): KeyObject {
  const problem = "sshHostKey must be an ed25519 private key in PKCS#8 PEM";
  let key: KeyObject;
  try {
    key = createPrivateKey(pem);
  } catch (cause) {
    throw new Error(problem, { cause });
  }
  if (key.asymmetricKeyType !== "ed25519") throw new Error(problem);
  return key;
}
