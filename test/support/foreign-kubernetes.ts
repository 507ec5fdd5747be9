// A Kubernetes control plane with stock settings, started as its own documentation would have it.

import { generateKeyPairSync } from "node:crypto";
import { programPath } from "../../src/programs/programs.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { requireProgram } from "../../src/system/run.ts";
import { type ForeignSite, whenReady } from "./foreign-site.ts";

/** Resolves to its administrator. */
export async function startKubernetes({ path, write, start, serverFlags, signIn }: ForeignSite) {
  const program = (name) => programPath(cacheFolder(), name);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signingKey = await write("accounts.key", privateKey.export({ format: "pem", type: "sec1" }).toString());
  start([requireProgram("etcd"), `--data-dir=${path("etcd")}`, "--logger=zap", "--log-level=warn"]);
  const server = start([
    program("kube-apiserver"),
    ...serverFlags,
    "--etcd-servers=http://127.0.0.1:2379",
    "--authorization-mode=Node,RBAC",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.0.0.0/24",
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
  ]);
  const admin = await signIn("admin", { token: "admin-token" });
  await whenReady(server, () => admin.kubectl("get", "--raw", "/readyz"));
  start([
    program("kube-controller-manager"),
    `--kubeconfig=${admin.kubeconfig}`,
    "--controllers=garbage-collector-controller,namespace-controller",
    "--leader-elect=false",
    "--secure-port=0",
  ]);
  return admin;
}
