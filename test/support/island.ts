// A network namespace with only loopback, so that nothing started in it can reach past this machine.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { fileURLToPath } from "node:url";
import { isRoot } from "../../src/system/home.ts";
import { requireProgram, run } from "../../src/system/run.ts";

const SHIM = fileURLToPath(new URL("island-keeper.mjs", import.meta.url));

export interface Island {
  /** A process inside, by which to name the namespace. */
  pid: number;
  /** The words that run the rest of a command line inside. */
  enter: string[];
  /** Gives the island another address. It is still loopback, and leads nowhere. */
  addAddress(address: string): Promise<void>;
  /** Has a server of this process listen inside. Resolves to its port. */
  listen(server: Server, port?: number, host?: string): Promise<number>;
  connect(port: number, host?: string): Promise<Socket>;
  /** Relays a free port of this process's loopback to one inside. Resolves to that port. */
  expose(port: number, host?: string): Promise<number>;
  close(): Promise<void>;
}

/** `ifAbandoned` is a command to run if this process ends first. */
export async function makeIsland(ifAbandoned: string[] = []): Promise<Island> {
  const ip = requireProgram("ip");
  const unshare = isRoot() ? ["--net"] : ["--net", "--map-current-user", "--keep-caps"];
  const script = '"$0" link set lo up && exec "$@"';
  const keeper = spawn("unshare", [...unshare, "sh", "-c", script, ip, process.execPath, SHIM, ...ifAbandoned], {
    stdio: ["ignore", "inherit", "inherit", "ipc"],
  });
  const exited = once(keeper, "exit");
  await Promise.race([once(keeper, "message"), exited.then(() => Promise.reject(new Error("no network namespace")))]);

  const waiting = new Map();
  keeper.on("message", ({ id, error }: { id: number; error?: string }, handle) => waiting.get(id)(error, handle));
  const ask = <T>(action: string, port: number, host = "127.0.0.1") =>
    new Promise<T>((resolve, reject) => {
      const id = waiting.size + 1;
      waiting.set(id, (error: string, handle: T) => (error ? reject(new Error(error)) : resolve(handle)));
      keeper.send({ id, action, port, host });
    });
  const nsenter = ["nsenter", `--target=${keeper.pid}`, "--net"];
  const enter = isRoot() ? nsenter : [...nsenter, "--user", "--preserve-credentials"];
  const servers: Server[] = [];

  return {
    enter,
    pid: keeper.pid ?? 0,
    async addAddress(address) {
      if (!isRoot()) throw new Error("only root can give an island an address");
      await run("nsenter", [...enter.slice(1), ip, "address", "add", `${address}/32`, "dev", "lo"]);
    },
    async listen(server, port = 0, host) {
      const inside = await ask<Server>("listen", port, host);
      servers.push(inside.on("connection", (socket) => server.emit("connection", socket)));
      return (inside.address() as AddressInfo).port;
    },
    connect: (port, host) => ask<Socket>("connect", port, host),
    async expose(port, host) {
      const relay = createServer({ noDelay: true }, (outer) => {
        outer.on("error", () => {});
        ask<Socket>("connect", port, host).then(
          (inner) => pipeline(outer, inner.setNoDelay(), outer, () => {}),
          () => outer.destroy(),
        );
      });
      servers.push(relay);
      await once(relay.listen(0, "127.0.0.1"), "listening");
      return (relay.address() as AddressInfo).port;
    },
    async close() {
      for (const server of servers) server.close();
      keeper.kill();
      await exited;
    },
  };
}
