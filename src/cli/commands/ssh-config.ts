// Lets OpenSSH, and all that is built on it, reach a VM as NAME.NAMESPACE.hearth.
import { mkdir, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { Secrets, secretBytes } from "../../api/kinds.ts";
import { beside } from "../../api/meta.ts";
import { SSH_SECRET, shortID } from "../../api/names.ts";
import { connect, type Hearth, type Vm } from "../../client/index.ts";
import { quote } from "../../client/ssh/command.ts";
import { unlessMissing } from "../../system/errors.ts";
import { listFolder, removeTree, writeAtomic } from "../../system/files.ts";
import { homeAt } from "../../system/home.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";

const HOST = /^([a-z0-9][a-z0-9.-]*)\.([a-z0-9-]+)\.hearth$/;
/** ssh reads a host's files only while it connects. */
const KEPT_MS = 86_400_000;
const READY_MS = 600_000;

export async function sshConfigCommand(options: GlobalOptions): Promise<void> {
  await connect(options);
  const kubeconfig = resolve(options.kubeconfig ?? homeAt().kubeconfig);
  // No guest can see the home, even through a shared folder.
  const folder = options.kubeconfig ? join(homedir(), ".local/state/hearth-ssh", shortID(kubeconfig)) : homeAt().ssh;
  const words = [process.execPath, resolve(process.argv[1] ?? ""), "--kubeconfig", kubeconfig];
  const unfit =
    [...words, folder].find((word) => /["'\\\p{Cc}]/u.test(word)) ?? (/[%*?[$]/.test(folder) ? folder : undefined);
  if (unfit) throw new Error(`OpenSSH's settings can't hold the path ${unfit}`);
  const hearth = words.map(quote).join(" ").replaceAll("%", "%%");
  console.log(
    [
      "# Written by hearth ssh-config. Each VM is NAME.NAMESPACE.hearth.",
      `Match host *.hearth exec "${hearth} ssh-prepare '%h' ${quote(folder)}"`,
      `  Include "${folder}/*.conf"`,
      "Host *.hearth",
      `  ProxyCommand ${hearth} ssh-proxy '%h'`,
      "  IdentitiesOnly yes",
      "  StrictHostKeyChecking yes",
      "  UpdateHostKeys no",
    ].join("\n"),
  );
}

async function findVm(host: string, options: GlobalOptions): Promise<{ hearth: Hearth; vm: Vm }> {
  const [, name, namespace] = HOST.exec(host) ?? [];
  if (!name || !namespace) throw new UsageError(`"${host}" is not NAME.NAMESPACE.hearth, such as dev.default.hearth`);
  const hearth = await connect({ ...options, namespace });
  return { hearth, vm: await hearth.get(name) };
}

/** Writes the VM's keys and user where the settings say. If there is no such VM, the proxy is the one to say so. */
export async function sshPrepareCommand(host: string, folder: string, options: GlobalOptions): Promise<void> {
  const found = await findVm(host, options).catch(() => undefined);
  if (!found) return;
  const { hearth, vm } = found;
  if (!vm.object.status?.sshSecret) await vm.waitUntilReady({ signal: AbortSignal.timeout(READY_MS) });
  const { spec, status: { sshSecret = "", sshHostKeys = [] } = {} } = vm.object;
  const secret = await hearth.api.get(Secrets, beside(vm.object, sshSecret));
  if (!secret) throw new Error(`the SSH Secret of VM "${vm.name}" is gone; "hearth restart ${vm.name}" makes new keys`);

  await mkdir(folder, { recursive: true, mode: 0o700 });
  await removeOldFiles(folder);
  const path = join(folder, host);
  const settings = [
    `Host ${host}`,
    `User ${spec.user?.name ?? "root"}`,
    `IdentityFile "${path}.key"`,
    `UserKnownHostsFile "${path}.hosts"`,
  ];
  await writeAtomic(`${path}.key`, secretBytes(secret, SSH_SECRET.clientKey), 0o600);
  await writeAtomic(`${path}.hosts`, sshHostKeys.map((key) => `${host} ${key}\n`).join(""), 0o600);
  await writeAtomic(`${path}.conf`, `${settings.join("\n")}\n`, 0o600);
}

async function removeOldFiles(folder: string): Promise<void> {
  for (const path of (await listFolder(folder)).map((name) => join(folder, name))) {
    const { mtimeMs = Date.now() } = (await unlessMissing(stat(path))) ?? {};
    if (Date.now() - mtimeMs > KEPT_MS) await removeTree(path);
  }
}

export async function sshProxyCommand(host: string, options: GlobalOptions): Promise<void> {
  const { vm } = await findVm(host, options);
  await vm.waitUntilReady({ signal: AbortSignal.timeout(READY_MS) });
  const stream = await vm.ssh();
  process.stdin.pipe(stream);
  // ssh itself reports a connection that breaks.
  await pipeline(stream, process.stdout).catch(() => {});
  process.stdin.destroy();
}
