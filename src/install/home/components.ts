// The units of hearth's own processes.

import { join } from "node:path";
import { shortID } from "../../api/names.ts";
import { type Flags, flagWords, QUIET_API_SERVER } from "../../kube/client/flags.ts";
import type { UnitSpec } from "../../supervisor/supervisor.ts";
import { PROXY_VARIABLE, proxyEnvironment } from "../../system/download/proxy.ts";
import {
  addressOf,
  type Component,
  componentLog,
  type Home,
  type HomeConfig,
  type PortName,
  unitPrefix,
} from "../../system/home.ts";
import { etcdProgram } from "./etcd.ts";
import { storeQuotaBytes } from "./store.ts";

export const PORTS_OF: Record<Component, PortName[]> = {
  etcd: ["etcd", "etcdPeer"],
  apiserver: ["apiserver"],
  "controller-manager": [],
  manager: ["managerHealth"],
  agent: ["streams", "agentHealth"],
};

const LOG_CAP_BYTES = 8 * 2 ** 20;
/** What the agent needs of the caller's environment to find programs, its supervisor and download servers. */
const INHERITED =
  /^(HEARTH_.*|PATH|HOME|XDG_RUNTIME_DIR|DBUS_SESSION_BUS_ADDRESS|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR))$/;

export interface Installed {
  home: Home;
  config: HomeConfig;
  /** The path of the home's own copy of the hearth command. */
  command: string;
  /** Changes whenever a program or certificate does. */
  digest: string;
  /** Changes whenever what the agent would find out about this machine does. */
  abilities?: string;
}

export function inheritedEnvironment(home: Home): Record<string, string> {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  return { ...(Object.fromEntries(inherited) as Record<string, string>), HEARTH_HOME: home.root };
}

/** Its restart key changes exactly when a running unit would be out of date. */
export function componentUnit(component: Component, installed: Installed): UnitSpec {
  const { home, config, digest } = installed;
  const argv = commandLine(component, installed);
  const own = component === "agent" || component === "manager";
  const env = own ? { ...inheritedEnvironment(home), ...proxyEnvironment() } : {};
  const settings = Object.entries(env).filter(
    ([name]) => PROXY_VARIABLE.test(name) || (name.startsWith("HEARTH_") && name !== "HEARTH_CACHE"),
  );
  const ofAgent = component === "agent" ? [installed.abilities, config.metrics] : undefined;
  const log = componentLog(home, component);
  return {
    name: unitPrefix(config) + component,
    description: `hearth ${component} (${home.root})`,
    argv,
    env,
    workDir: home.root,
    restartPolicy: "Always",
    restartKey: shortID(
      JSON.stringify([argv, digest, config.ports, config.address, own && config.kit, ofAgent, settings.sort()]),
    ),
    // Only etcd has state. The API server would spend a minute waiting for its watchers.
    stop: { signal: "SIGTERM", graceSeconds: component === "etcd" ? 15 : 1 },
    limits: {},
    output: { stdout: log, stderr: log, capBytes: LOG_CAP_BYTES },
  };
}

export function etcdMember({ ports }: HomeConfig): Record<string, string> {
  const peer = `https://127.0.0.1:${ports.etcdPeer}`;
  return { name: "hearth", "initial-cluster": `hearth=${peer}`, "initial-advertise-peer-urls": peer };
}

export function withFlags(program: string, flags: Flags): string[] {
  return [program, ...flagWords(flags)];
}

/** Paths are relative to the home, since these programs split some flags at commas and colons. */
function commandLine(component: Component, { home, config, command }: Installed): string[] {
  const etcd = `https://127.0.0.1:${config.ports.etcd}`;
  switch (component) {
    case "etcd":
      return withFlags(etcdProgram(home), {
        ...etcdMember(config),
        "data-dir": "etcd",
        "listen-client-urls": etcd,
        "advertise-client-urls": etcd,
        "listen-peer-urls": `https://127.0.0.1:${config.ports.etcdPeer}`,
        "client-cert-auth": true,
        "trusted-ca-file": "pki/etcd-ca.crt",
        "cert-file": "pki/etcd.crt",
        "key-file": "pki/etcd.key",
        "peer-client-cert-auth": true,
        "peer-trusted-ca-file": "pki/etcd-ca.crt",
        "peer-cert-file": "pki/etcd.crt",
        "peer-key-file": "pki/etcd.key",
        "enable-grpc-gateway": false,
        "quota-backend-bytes": storeQuotaBytes(),
        "snapshot-count": 10_000,
        logger: "zap",
        "log-level": "warn",
      });
    case "apiserver":
      return withFlags(join(home.bin, "kube-apiserver"), {
        "bind-address": addressOf(config),
        "advertise-address": addressOf(config),
        "enable-bootstrap-token-auth": true,
        "secure-port": config.ports.apiserver,
        "tls-cert-file": "pki/apiserver.crt",
        "tls-private-key-file": "pki/apiserver.key",
        "client-ca-file": "pki/ca.crt",
        "anonymous-auth": false,
        "authorization-mode": "RBAC",
        "etcd-servers": etcd,
        "etcd-cafile": "pki/etcd-ca.crt",
        "etcd-certfile": "pki/etcd-client.crt",
        "etcd-keyfile": "pki/etcd-client.key",
        "service-account-issuer": "https://hearth.internal",
        "service-account-key-file": "pki/service-account.key",
        "service-account-signing-key-file": "pki/service-account.key",
        "service-cluster-ip-range": "10.96.0.0/24",
        "endpoint-reconciler-type": "none",
        "enable-priority-and-fairness": false,
        ...QUIET_API_SERVER,
      });
    case "controller-manager":
      return withFlags(join(home.bin, "kube-controller-manager"), {
        kubeconfig: "kubeconfig",
        controllers: [
          "garbage-collector",
          "namespace",
          "resourcequota",
          "token-cleaner",
          "certificatesigningrequest-cleaner",
        ]
          .map((name) => `${name}-controller`)
          .join(),
        "leader-elect": false,
        "secure-port": 0,
        "kube-api-qps": 200,
        "kube-api-burst": 400,
      });
    case "manager":
    case "agent":
      return [process.execPath, command, component, "--supervised"];
  }
}
