import { join } from "node:path";
import { readText } from "../../system/files.ts";
import type { Connection } from "./kubeconfig.ts";

const MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** The service account of the pod that this process runs in, if it runs in one. */
export async function podConnection(): Promise<Connection | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const ca = host && (await readText(join(MOUNT, "ca.crt")));
  if (!ca) return undefined;
  return {
    server: `https://${host.includes(":") ? `[${host}]` : host}:${port}`,
    ca,
    files: { token: join(MOUNT, "token") },
  };
}
