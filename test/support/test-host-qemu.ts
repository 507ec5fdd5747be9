import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { requireProgram } from "../../src/system/run.ts";

// Linux boots sooner without these: fast string moves are slow when emulated, as is a fifth level of page tables.
const CPU = "max,-erms,-fsrm,-la57";

export interface Qemu {
  pid: number;
  /** Everything that QEMU and the guest's serial console have printed. */
  output(): string;
  /** Resolves once the console has shown `text`, and rejects if QEMU ends first. */
  shows(text: string): Promise<void>;
  type(text: string): void;
  exited: Promise<unknown>;
  /** SIGKILL, which the guest feels as a power cut. */
  kill(): Promise<void>;
}

export interface ExecResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** Starts QEMU with the serial console on its standard streams. It dies with this process. */
export function startQemu(args: string[]): Qemu {
  const common = ["-accel", "tcg", "-cpu", CPU, "-nodefaults", "-no-user-config", "-display", "none"];
  const command = ["--pdeathsig", "KILL", requireProgram("qemu-system-x86_64"), ...common, "-serial", "stdio", ...args];
  const child = spawn(requireProgram("setpriv"), command);
  const exited = once(child, "close");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      output += chunk;
    });
  }
  child.stdin.on("error", () => {});
  return {
    pid: child.pid as number,
    output: () => output,
    shows: (text) =>
      new Promise((done, fail) => {
        const look = (): void => {
          if (!output.includes(text)) return;
          child.stdout.off("data", look);
          done();
        };
        child.stdout.on("data", look);
        look();
        exited.then(() => fail(new Error(`QEMU ended before it showed "${text}":\n${output.slice(-4000)}`)), fail);
      }),
    type: (text) => void child.stdin.write(text),
    exited,
    async kill() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

/** A network with no way out, on which the guest's port 22 is `sshPort` of this machine's loopback. */
export function closedNetwork(sshPort: number): string[] {
  return ["-netdev", `user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:${sshPort}-10.0.2.15:22`];
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Options for ssh that use one key and one list of hosts, and nothing of the user's own. */
export function sshOptions(port: number, keyFile: string, knownHostsFile: string): string[] {
  const options = {
    Port: port,
    User: "root",
    IdentityFile: keyFile,
    IdentitiesOnly: "yes",
    IdentityAgent: "none",
    BatchMode: "yes",
    LogLevel: "error",
    HostKeyAlias: "guest",
    StrictHostKeyChecking: "yes",
    UserKnownHostsFile: knownHostsFile,
    KexAlgorithms: "curve25519-sha256",
  };
  return ["-F", "none", ...Object.entries(options).flatMap(([name, value]) => ["-o", `${name}=${value}`])];
}

export async function resultOf(child: ChildProcess): Promise<ExecResult> {
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  child.stdout?.on("data", (chunk) => stdout.push(chunk));
  child.stderr?.on("data", (chunk) => stderr.push(chunk));
  child.stdin?.on("error", () => {});
  const [code] = await once(child, "close");
  return { exitCode: code ?? 255, stdout: Buffer.concat(stdout).toString(), stderr: Buffer.concat(stderr).toString() };
}
