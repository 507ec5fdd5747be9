import type { Command } from "commander";
import { count } from "./usage.ts";

const gateway = (): Promise<typeof import("./commands/gateway.ts")> => import("./commands/gateway.ts");

export function addGateway(program: Command): void {
  const serve = program
    .command("gateway")
    .description("print the settings for E2B's SDKs, and serve their API until stopped")
    .option("--port <port>", "the port to listen on; 0 takes a free one", count, 7300)
    .option("--listen <address>", "the address to listen on; any but loopback needs TLS", "127.0.0.1")
    .option("--domain <domain>", "its name; guests' ports are at PORT-ID.DOMAIN (default: localhost)")
    .option("--tls-cert <file>", "a certificate for DOMAIN and *.DOMAIN, as PEM")
    .option("--tls-key <file>", "that certificate's key")
    .action(async (_options, command) => (await gateway()).gatewayCommand(command.optsWithGlobals()));
  const key = serve.command("key").description("manage a namespace's API keys");
  key
    .command("create <name>")
    .description("print the key of this name, and make it if there is none")
    .action(async (name, _options, command) => (await gateway()).createKeyCommand(name, command.optsWithGlobals()));
  key
    .command("list")
    .description("list the keys")
    .action(async (_options, command) => (await gateway()).listKeysCommand(command.optsWithGlobals()));
  key
    .command("revoke <name>")
    .description("end a key, and the requests that it has under way")
    .action(async (name, _options, command) => (await gateway()).revokeKeyCommand(name, command.optsWithGlobals()));
}
