import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { connect } from "../../client/index.ts";
import { messageOf } from "../../system/errors.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { admitViewer, greetServer, newPassword } from "./vnc-password.ts";

export async function screenCommand(
  name: string,
  options: GlobalOptions & { port?: number; socket?: string; password: boolean },
): Promise<void> {
  const { port = 0, socket: path } = options;
  if (port > 65535) throw new UsageError(`--port must be from 1 to 65535, but is ${port}`);
  const vm = await (await connect(options)).get(name);
  // Connect once now, so that a VM with no screen is an error here instead of a viewer that fails to connect.
  (await vm.screen()).destroy();
  // Any user of this machine can reach a loopback port, and the screen may have a root shell.
  let password = options.password && !path ? newPassword() : undefined;
  const showPassword = (): void => console.log(`Password, for one connection: ${password}`);

  function redeem(matches: (password: string) => boolean): boolean {
    if (!password || !matches(password)) return false;
    password = newPassword();
    showPassword();
    return true;
  }

  async function serve(viewer: Socket): Promise<void> {
    if (password && !(await admitViewer(viewer, redeem).catch(() => false))) return void viewer.end().resume();
    const screen = await vm.screen();
    if (password) await greetServer(screen);
    pipeline(viewer, screen, viewer, () => {});
  }

  const server = createServer({ noDelay: true }, (viewer) => {
    serve(viewer.on("error", () => {})).catch((error) => {
      console.error(messageOf(error));
      viewer.destroy();
    });
  });
  process.umask(0o077);
  await once(server.listen(path ? { path } : { port, host: "127.0.0.1" }), "listening").catch((error) => {
    throw new Error(`can't listen on ${path ?? `port ${port}`} (${error.code}); choose another`);
  });
  console.log(path ?? `vnc://127.0.0.1:${(server.address() as AddressInfo).port}`);
  if (password) showPassword();
  await Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
  server.close();
  process.exit();
}
