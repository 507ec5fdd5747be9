import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { pipeline } from "node:stream";
import { connect } from "../client/index.ts";
import { messageOf } from "../system/errors.ts";
import { type GlobalOptions, UsageError } from "./usage.ts";

export async function screenCommand(
  name: string,
  options: GlobalOptions & { port?: number; socket?: string },
): Promise<void> {
  const { port = 0, socket: path } = options;
  if (port > 65535) throw new UsageError(`--port must be from 1 to 65535, but is ${port}`);
  const vm = await (await connect(options)).get(name);
  // So that a VM with no screen is an error here, and not a viewer that fails to connect.
  (await vm.screen()).destroy();
  const server = createServer({ noDelay: true }, (viewer) => {
    viewer.on("error", () => {});
    vm.screen().then(
      (screen) => pipeline(viewer, screen, viewer, () => {}),
      (error) => {
        console.error(messageOf(error));
        viewer.destroy();
      },
    );
  });
  process.umask(0o077);
  await once(server.listen(path ? { path } : { port, host: "127.0.0.1" }), "listening").catch((error) => {
    throw new Error(`can't listen on ${path ?? `port ${port}`} (${error.code}); choose another`);
  });
  console.log(path ?? `vnc://127.0.0.1:${(server.address() as AddressInfo).port}`);
  await Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
  server.close();
  process.exit();
}
