// What the gateway adds to a command.
import { clientOf } from "../test/support/client.ts";
import { npmSdk, startGateway } from "../test/support/e2b.ts";
import type { Installation } from "../test/support/installation.ts";
import { compare, type Result, timed } from "./ratio.ts";

const ROUNDS = 101;

export async function benchGateway(h: Installation): Promise<Result[]> {
  const { Sandbox } = await npmSdk();
  const gateway = await startGateway(h);
  try {
    const sandbox = await Sandbox.create(gateway.options);
    const vm = await (await clientOf(h)).get(sandbox.sandboxId);
    // The SDK runs every command in a login shell, so the client does too.
    return await compare("A command through the gateway, over the client's own", ROUNDS, 2, {
      gateway: () => timed(() => sandbox.commands.run("true")),
      client: () => timed(() => vm.exec(["/bin/bash", "-l", "-c", "true"], { user: "user" })),
    });
  } finally {
    await gateway.stop();
  }
}
