import { once } from "node:events";
import { isIP } from "node:net";
import { openSession } from "../../client/session.ts";
import { serveConsole } from "../../web/server/serve.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";

export async function uiCommand(options: GlobalOptions & { port?: number; address: string }): Promise<void> {
  const { port = 0 } = options;
  const address = options.address === "localhost" ? "127.0.0.1" : options.address;
  if (port > 65535) throw new UsageError(`--port must be from 1 to 65535, but is ${port}`);
  if (!isIP(address) || address.includes("%"))
    throw new UsageError(`--address must be an IP address of this machine, but is "${address}"`);
  const session = await openSession(options);
  const oneNamespace = (options.namespace ?? session.connection.namespace) !== undefined;
  const served = await serveConsole(session, { address, port, oneNamespace });
  if (!/^(127\.|::1$)/.test(address)) {
    console.error(
      `hearth: warning: ${address} is not loopback, and the console is plain HTTP, so whoever can read its traffic gets your rights; an SSH tunnel is safer`,
    );
  }
  const stopped = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));
  console.log(served.link);
  await stopped;
  await served.close();
  process.exit();
}
