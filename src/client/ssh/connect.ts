// Runs OpenSSH's client against a VM, through its agent's stream server.

import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { type AddressInfo, createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { type Duplex, pipeline } from "node:stream";
import { Secrets, secretBytes, VirtualMachines } from "../../api/kinds.ts";
import { beside } from "../../api/meta.ts";
import { SSH_SECRET } from "../../api/names.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { openRawStream, routeTo } from "../../kube/client/agent-streams.ts";
import type { Agent } from "../../kube/client/pinned.ts";
import { namelessFile, pathOf } from "../../system/files.ts";
import { requireProgram } from "../../system/run.ts";
import { HearthError } from "../errors.ts";
import type { Session } from "../session.ts";
import { whyClosed } from "../why-closed.ts";

const SSH_FAILED = 255;
const CONNECTION_LOST = /closed by remote host|Broken pipe|Connection reset|Received disconnect/;
const HOST_ALIAS = "guest";

export interface SshOptions {
  /** A line for the guest's shell. Without one, it is a login. */
  command?: string;
  flags?: string[];
  stdio: StdioOptions;
  signal?: AbortSignal;
}

export interface SshProcess {
  child: ChildProcess;
  /** The guest's exit status. Rejects if SSH itself failed. */
  exited: Promise<number>;
}

export function agentOf(vm: VirtualMachine): Agent {
  if (!vm.status?.agent)
    throw new HearthError("NotRunning", `VM "${vm.metadata.name}" has not been placed on a host yet`);
  return vm.status.agent;
}

export async function startSsh(
  { api, connection }: Session,
  vm: VirtualMachine,
  options: SshOptions,
): Promise<SshProcess> {
  const { name } = vm.metadata;
  const program = requireProgram("ssh");
  options.signal?.throwIfAborted();
  const secret = await api.get(Secrets, beside(vm, vm.status?.sshSecret ?? ""));
  if (!secret)
    throw new HearthError(
      "NotFound",
      `the SSH Secret of VM "${name}" is gone; "hearth restart ${name}" makes new keys`,
    );
  const stream = await openRawStream(connection, agentOf(vm), routeTo(VirtualMachines.plural, vm, "ssh"));
  const relay = await relayOnce(stream);
  const knownHosts = (vm.status?.sshHostKeys ?? []).map((key) => `${HOST_ALIAS} ${key}\n`).join("");
  const files = await Promise.all([
    namelessFile(tmpdir(), secretBytes(secret, SSH_SECRET.clientKey)),
    namelessFile(tmpdir(), knownHosts),
    namelessFile(tmpdir()),
    namelessFile(tmpdir(), `user:x:${process.getuid?.()}:${process.getgid?.()}::/nonexistent:/bin/sh\n`),
  ]);
  const [identity = "", hosts = "", log = "", passwd = ""] = files.map(pathOf);
  const settings = {
    IdentityFile: identity,
    IdentitiesOnly: "yes",
    IdentityAgent: "none",
    BatchMode: "yes",
    LogLevel: "ERROR",
    UserKnownHostsFile: hosts,
    GlobalKnownHostsFile: "/dev/null",
    StrictHostKeyChecking: "yes",
    UpdateHostKeys: "no",
    HostKeyAlias: HOST_ALIAS,
    User: "root",
    Port: (relay.address() as AddressInfo).port,
  };
  const args = [
    "-F",
    "/dev/null",
    "-E",
    log,
    ...(options.flags ?? []),
    ...Object.entries(settings).flatMap(([setting, value]) => ["-o", `${setting}=${value}`]),
    "--",
    "127.0.0.1",
    ...(options.command === undefined ? [] : [options.command]),
  ];
  // The tree's ssh looks its user up in these files, so it also runs for one that /etc/passwd lacks.
  const env = { ...process.env, NSS_WRAPPER_PASSWD: passwd, NSS_WRAPPER_GROUP: "/dev/null" };
  const child = spawn(program, args, { env, stdio: options.stdio, signal: options.signal });

  async function finish(): Promise<number> {
    try {
      const [code, signal] = await once(child, "exit");
      const complaint = code === SSH_FAILED ? (await readFile(log, "utf8")).trim().split("\n").at(-1) : signal;
      // ssh does not log every lost connection, and a guest's command may exit with the same status.
      const known = code === SSH_FAILED ? await whyClosed(api, vm) : undefined;
      const cause = known ?? (CONNECTION_LOST.test(complaint ?? "") && "the guest shut down, or its agent restarted");
      if (cause) throw new HearthError("ConnectionLost", `the connection to VM "${name}" was closed: ${cause}`);
      if (complaint) throw new HearthError("ConnectionLost", `SSH to VM "${name}" failed: ${complaint}`);
      return code;
    } finally {
      relay.close();
      stream.destroy();
      await Promise.all(files.map((file) => file.close()));
    }
  }
  const exited = finish();
  // The caller may await `exited` only after reading the output.
  exited.catch(() => {});
  return { child, exited };
}

/** ssh needs an address to connect to. This one serves a single connection. */
async function relayOnce(stream: Duplex): Promise<Server> {
  stream.on("error", () => {});
  const relay = createServer({ noDelay: true }, (socket) => {
    relay.close();
    pipeline(socket, stream, socket, () => {});
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  return relay;
}
