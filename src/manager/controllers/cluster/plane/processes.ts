// The HostProcesses of a control plane.

import { shortID } from "../../../../api/names.ts";
import {
  AUTHORITY,
  INNER_PORTS,
  KUBERNETES_MINOR,
  SANDBOX_PATHS,
  SERVICES,
  TENANT_ETCD,
  TUNNEL_LINK,
} from "../../../../api/tenancy.ts";
import type { HostProcessInput, Sandbox } from "../../../../api/v1alpha1/host-process.ts";
import { type Flags, flagWords, QUIET_API_SERVER } from "../../../../kube/client/flags.ts";
import { NODE_USER } from "../tenant/join.ts";
import { FRONT_PROXY } from "./pki.ts";

export const PARTS = ["etcd", "apiserver", "controller-manager", "scheduler"] as const;
/** The tunnel runs only while a worker is rented from another installation. */
export type Part = (typeof PARTS)[number] | "tunnel";

/** Short, since a released worker's certificate can't be revoked. The kubelet renews its own. */
const KUBELET_CERTIFICATE = "336h";

/** `file` gives the path of an entry of the control plane's Secret. */
export function commandOf(
  part: Part,
  ip: string,
  mtu: number,
  file: (name: string) => string,
  version = KUBERNETES_MINOR,
): string[] {
  const command = (program: string, flags: Flags): string[] => [program, ...flagWords(flags)];
  const client = (): Flags => ({
    kubeconfig: file(`${part}.conf`),
    "leader-elect": false,
    "secure-port": 0,
    profiling: false,
  });
  switch (part) {
    case "etcd":
      return command("etcd", {
        name: "tenant",
        "data-dir": "etcd",
        "listen-client-urls": TENANT_ETCD.client,
        "advertise-client-urls": TENANT_ETCD.client,
        "listen-peer-urls": TENANT_ETCD.peer,
        "initial-advertise-peer-urls": TENANT_ETCD.peer,
        "initial-cluster": `tenant=${TENANT_ETCD.peer}`,
        "enable-grpc-gateway": false,
        "snapshot-count": 10_000,
        logger: "zap",
        "log-level": "warn",
      });
    case "apiserver":
      return command("kube-apiserver", {
        "etcd-servers": TENANT_ETCD.client,
        "bind-address": "0.0.0.0",
        "secure-port": INNER_PORTS.api,
        "advertise-address": ip,
        "tls-cert-file": file("apiserver.crt"),
        "tls-private-key-file": file("apiserver.key"),
        "client-ca-file": file(AUTHORITY.cert),
        "anonymous-auth": false,
        "enable-bootstrap-token-auth": true,
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "allow-privileged": true,
        "service-cluster-ip-range": SERVICES.range,
        "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
        "service-account-key-file": file(AUTHORITY.serviceAccountKey),
        "service-account-signing-key-file": file(AUTHORITY.serviceAccountKey),
        "kubelet-certificate-authority": file(AUTHORITY.cert),
        "kubelet-client-certificate": file("kubelet-client.crt"),
        "kubelet-client-key": file("kubelet-client.key"),
        "kubelet-preferred-address-types": "InternalIP",
        // The control plane has no kube-proxy, so it calls webhooks and extension servers at their pods' addresses.
        "enable-aggregator-routing": true,
        "requestheader-client-ca-file": file("front-proxy-ca.crt"),
        "requestheader-allowed-names": FRONT_PROXY,
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "proxy-client-cert-file": file("front-proxy.crt"),
        "proxy-client-key-file": file("front-proxy.key"),
        "enable-priority-and-fairness": false,
        ...QUIET_API_SERVER,
        // The gate that this turns off came with 1.34.
        ...(version === "1.33" && { "feature-gates": "" }),
      });
    case "controller-manager":
      return command("kube-controller-manager", {
        ...client(),
        controllers: "*,token-cleaner-controller,-certificatesigningrequest-approving-controller",
        "root-ca-file": file(AUTHORITY.cert),
        "cluster-signing-cert-file": file(AUTHORITY.cert),
        "cluster-signing-key-file": file(AUTHORITY.key),
        "cluster-signing-duration": KUBELET_CERTIFICATE,
        "service-account-private-key-file": file(AUTHORITY.serviceAccountKey),
        "flex-volume-plugin-dir": "/tmp/flex",
      });
    case "scheduler":
      return command("kube-scheduler", client());
    case "tunnel":
      return [
        ...`openvpn --mode server --tls-server --dh none --proto udp4 --port ${INNER_PORTS.tunnel}`.split(" "),
        ...`--dev ${TUNNEL_LINK} --dev-type tap --tun-mtu ${mtu} --mssfix 1400 mtu --client-to-client`.split(" "),
        ...`--verify-x509-name ${NODE_USER} name-prefix --keepalive 5 30 --explicit-exit-notify 1 --verb 1`.split(" "),
        "--ca",
        file(AUTHORITY.cert),
        "--cert",
        file("apiserver.crt"),
        "--key",
        file("apiserver.key"),
      ];
  }
}

/** The spec's restart key changes exactly when a running process would be out of date. */
export function processSpec(
  part: Part,
  { publish, ...sandbox }: Sandbox,
  { secret, version }: { secret: string; version: string },
): HostProcessInput {
  const names = new Set<string>();
  const [ip = ""] = sandbox.network.address.split("/");
  const [exec, ...args] = commandOf(
    part,
    ip,
    sandbox.network.mtu,
    (name) => {
      names.add(name);
      return `${SANDBOX_PATHS.files}/${name}`;
    },
    version,
  );
  const spec: HostProcessInput = {
    exec,
    args,
    restartPolicy: "Always",
    description: `a tenant cluster's ${part}${part === "etcd" || part === "tunnel" ? "" : ` ${version}`}`,
    files: [...names].map((name) => ({ name, secret, key: name })),
    sandbox: { ...sandbox, publish: part === "apiserver" ? publish : undefined },
    // Only etcd has state. The API server would spend a minute waiting for its watchers.
    stop: { graceSeconds: { etcd: 15, tunnel: 3 }[part as string] ?? 1 },
  };
  return { ...spec, restartKey: shortID(JSON.stringify(spec)) };
}
