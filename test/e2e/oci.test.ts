import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { VirtualMachines } from "../../src/api/kinds.ts";
import { type Installation, startInstallation } from "../support/installation.ts";
import { ensureImageTools, writeLayout } from "../support/oci-images.ts";
import { type Registry, startRegistry } from "../support/registry.ts";
import { until } from "../support/wait.ts";

let installation: Installation;
let registry: Registry;
let reference: string;

beforeAll(async () => {
  await ensureImageTools();
  installation = await startInstallation();
  registry = await startRegistry({ private: true, enter: installation.island.enter });
  const data = '#!/bin/sh\necho "$GREETING $1, after $(cat /note)"\n';
  const layout = await writeLayout(join(installation.folder, "layout"), {
    app: {
      layers: [[{ path: "app/greet", mode: 0o755, data }]],
      config: { Entrypoint: ["greet"], Cmd: ["image"], Env: ["PATH=/app", "GREETING=hello"] },
    },
  });
  reference = await registry.push(`oci:${layout}`, "team/app:1");
});

afterAll(async () => {
  await registry?.stop();
  await installation?.destroy();
});

it("says that a private image needs a pull secret", async () => {
  const { status, stderr } = await installation.attempt(["image", "import", "anonymous", reference]);
  expect(stderr).toContain("wants a login");
  expect(status).toBe(1);
});

it("boots an image from a private registry to SSH, and runs its user data and then its entrypoint", async () => {
  await installation.apply({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "login" },
    type: "kubernetes.io/dockerconfigjson",
    stringData: { ".dockerconfigjson": registry.dockerConfig },
  });
  await installation.hearth(["image", "import", "app", reference, "--pull-secret", "login"]);
  await installation.apply({
    kind: "VirtualMachine",
    metadata: { name: "app" },
    spec: { image: "app", entrypoint: { args: ["guest"] }, userData: "#!/bin/sh\r\necho user data >/note\r\n" },
  });
  await installation.until(VirtualMachines, "app", ({ status }) =>
    status?.conditions?.some((condition) => condition.type === "Ready" && condition.status === "True"),
  );
  const log = await until("the entrypoint to end", async () => {
    const text = await installation.hearth(["logs", "app"]);
    return text.includes("the entrypoint exited") ? text : undefined;
  });
  expect(log).toMatch(/user data exited with status 0.*hello guest, after user data.*exited with status 0/s);
  expect(await installation.hearth(["ssh", "app", "--", "greet", "ssh"])).toBe("hello ssh, after user data\n");
});
