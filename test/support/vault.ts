// conda-forge's build of Vault, in development mode.
import { findConda } from "../../src/programs/conda.ts";
import { condaProgram } from "./conda-program.ts";
import type { Installation } from "./installation.ts";
import { until } from "./wait.ts";

export const canHaveVault = findConda() !== undefined;
if (!canHaveVault) console.warn("SKIPPED: the tests with a real Vault need micromamba, mamba or conda");

const PORT = 8200;

/** Starts it on an installation's island. `token` has the policy that the manual gives. */
export async function startVault(h: Installation) {
  const flags = ["-dev", "-dev-no-store-token", "-dev-root-token-id=root", `-dev-listen-address=127.0.0.1:${PORT}`];
  const server = h.beginInside([
    "setpriv",
    "--pdeathsig=KILL",
    await condaProgram("vault", "vault"),
    "server",
    ...flags,
  ]);
  const outside = `http://127.0.0.1:${await h.island.expose(PORT)}`;
  async function asRoot(method: string, path: string, body?: object) {
    const response = await fetch(`${outside}/v1/${path}`, {
      method,
      headers: { "x-vault-token": "root" },
      body: JSON.stringify(body),
    });
    return { status: response.status, ...JSON.parse((await response.text()) || "{}") };
  }
  // fetch can hang on a connection that is closed at once, as the relay's is until then.
  await until("Vault to listen", async () => (await h.island.connect(PORT)).destroy(), 180_000);
  await until("Vault to start", async () => (await asRoot("GET", "secret/config")).status === 200, 180_000);
  const policy = `path "secret/data/hearth/*" { capabilities = ["create", "read", "update"] }
path "secret/metadata/hearth/*" { capabilities = ["list", "delete"] }`;
  await asRoot("PUT", "sys/policies/acl/hearth", { policy });
  const { auth } = await asRoot("POST", "auth/token/create", { policies: ["hearth"], period: "768h" });
  return {
    asRoot,
    outside,
    inside: `http://127.0.0.1:${PORT}`,
    token: auth.client_token as string,
    async stop() {
      server.child.kill("SIGKILL");
      await server.ended;
    },
  };
}
