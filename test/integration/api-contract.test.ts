import { afterAll, beforeAll } from "vitest";
import { Namespaces } from "../../src/api/kinds.ts";
import { type ApiHarness, apiContract } from "../contract/api.ts";
import { type Installation, startInstallation } from "../support/installation.ts";

let installation: Installation;
let harness: ApiHarness;
let manager: number | undefined;

beforeAll(async () => {
  installation = await startInstallation();
  harness = { api: await installation.api(), namespaces: ["here", "there"] };
  for (const name of harness.namespaces) await harness.api.create(Namespaces, { metadata: { name } });
  // It would add finalizers and statuses to the objects under test.
  manager = await installation.pidOf("manager");
  if (!manager) throw new Error("the manager is not running");
  process.kill(manager, "SIGSTOP");
});

afterAll(async () => {
  if (manager) process.kill(manager, "SIGCONT");
  await installation?.destroy();
});

apiContract(() => harness);
