// A real kcp on a foreign site: one shard, or two behind kcp's front proxy. Either way, clients call SERVER.
import { generateKeyPairSync } from "node:crypto";
import { appendFile, readFile } from "node:fs/promises";
import { renderKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { createAuthority, issue } from "../../src/system/certificates.ts";
import type { Running } from "./command.ts";
import { type Caller, type ForeignSite, whenReady } from "./foreign-site.ts";

export const KCP = process.env.HEARTH_TEST_KCP;
export const FRONT_PROXY = process.env.HEARTH_TEST_KCP_FRONT_PROXY;

/** kcp does not start on loopback without a default route. */
export const KCP_ADDRESS = "192.0.2.2";
export const SERVER = `https://${KCP_ADDRESS}:6443`;
export const SHARDS = { root: `https://${KCP_ADDRESS}:6444`, second: `https://${KCP_ADDRESS}:6445` };

export interface Kcp {
  processes(): Running[];
  /** The second shard's process. */
  second?: Running;
  /** Starts the second shard again, after it was killed. */
  restartSecond?(): Promise<void>;
}

const startWords = (it: ForeignSite, name: string) => [
  KCP,
  "start",
  `--root-directory=${it.path(`kcp-${name}`)}`,
  `--root-ca-file=${it.path("serving.crt")}`,
  ...it.serverFlags,
];

async function serve(it: ForeignSite, argv: string[], url: string): Promise<Running> {
  const running = it.start(argv, { cwd: it.site.folder });
  const admin = await it.signIn("probe", { token: "admin-token" }, url);
  await whenReady(running, () => admin.kubectl("get", "--raw", "/readyz"));
  return running;
}

export async function startKcp(it: ForeignSite): Promise<Kcp> {
  if (FRONT_PROXY) return startSharded(it);
  const urls = ["base", "external", "virtual-workspace"].map((kind) => `--shard-${kind}-url=${SERVER}`);
  const only = await serve(it, [...startWords(it, "root"), ...urls], `${SERVER}/clusters/root`);
  return { processes: () => [only] };
}

/** Makes a workspace under the root one, and resolves to the administrator there. */
export async function createWorkspace(it: ForeignSite, name: string, shard: keyof typeof SHARDS): Promise<Caller> {
  const root = await it.signIn("root", { token: "admin-token" }, `${SERVER}/clusters/root`);
  const spec = { location: { selector: { matchLabels: { name: shard } } } };
  await root.apply({ apiVersion: "tenancy.kcp.io/v1alpha1", kind: "Workspace", metadata: { name }, spec });
  await root.kubectl("wait", `workspace/${name}`, "--for=jsonpath={.status.phase}=Ready", "--timeout=60s");
  return it.signIn(`admin-${name}`, { token: "admin-token" }, `${SERVER}/clusters/root:${name}`);
}

/** The root shard serves the cache that shards share. */
async function startSharded(it: ForeignSite): Promise<Kcp> {
  const { path, write } = it;
  const groups = {
    shard: "system:masters",
    inner: "system:kcp:logical-cluster-admin",
    outer: "system:kcp:external-logical-cluster-admin",
  };
  for (const [name, group] of Object.entries(groups))
    await appendFile(path("tokens.csv"), `${name}-token,${name},${name},${group}\n`);
  const ca = await readFile(path("serving.crt"), "utf8");
  // A shard looks for the root shard under this context's name.
  const kubeconfig = (name: string, user: string, server: string) =>
    write(`${name}.kubeconfig`, renderKubeconfig({ server, ca, token: `${user}-token` }, "shard-base"));
  const toRoot = await kubeconfig("to-root", "shard", SHARDS.root);

  const proxies = await createAuthority("proxies", 86_400);
  const proxy = await issue(proxies, { name: "front-proxy", client: true, seconds: 86_400 });
  const shard = await it.issueClient("shard", groups.shard);
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const accountsKey = await write("accounts.key", privateKey.export({ format: "pem", type: "pkcs1" }).toString());
  const common = [
    `--shard-external-url=${SERVER}`,
    `--requestheader-client-ca-file=${await write("proxies.crt", proxies.cert)}`,
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    `--service-account-key-file=${accountsKey}`,
    `--service-account-private-key-file=${accountsKey}`,
    `--service-account-signing-key-file=${accountsKey}`,
    // A shard can look up only its own service accounts.
    "--service-account-lookup=false",
    `--logical-cluster-admin-kubeconfig=${await kubeconfig("inner", "inner", SHARDS.root)}`,
    `--external-logical-cluster-admin-kubeconfig=${await kubeconfig("outer", "outer", SERVER)}`,
    `--shard-client-cert-file=${shard.cert}`,
    `--shard-client-key-file=${shard.key}`,
    `--shard-virtual-workspace-ca-file=${path("serving.crt")}`,
  ];
  function startShard(name: keyof typeof SHARDS, etcdPort: number, ...more: string[]): Promise<Running> {
    const own = [
      `--shard-name=${name}`,
      `--secure-port=${new URL(SHARDS[name]).port}`,
      `--shard-base-url=${SHARDS[name]}`,
      `--shard-virtual-workspace-url=${SHARDS[name]}`,
      `--embedded-etcd-client-port=${etcdPort}`,
      `--embedded-etcd-peer-port=${etcdPort + 1}`,
    ];
    return serve(it, [...startWords(it, name), ...common, ...own, ...more], SHARDS[name]);
  }
  const startSecond = () =>
    startShard("second", 2381, `--root-shard-kubeconfig-file=${toRoot}`, `--cache-kubeconfig=${toRoot}`);

  const root = await startShard("root", 2379);
  const mapping = {
    path: "/clusters/",
    backend: SHARDS.root,
    backend_server_ca: path("serving.crt"),
    proxy_client_cert: await write("proxy.crt", proxy.cert),
    proxy_client_key: await write("proxy.key", proxy.key),
  };
  const proxyWords = [
    FRONT_PROXY,
    ...it.serverFlags,
    "--secure-port=6443",
    `--root-directory=${path("kcp-proxy")}`,
    `--mapping-file=${await write("mapping.json", JSON.stringify([mapping]))}`,
    `--root-kubeconfig=${toRoot}`,
    `--shards-kubeconfig=${toRoot}`,
    `--service-account-key-file=${accountsKey}`,
    "--service-account-lookup=false",
  ];
  const [front, second] = await Promise.all([serve(it, proxyWords, SERVER), startSecond()]);
  const kcp: Kcp = {
    second,
    processes: () => [root, kcp.second, front],
    async restartSecond() {
      kcp.second = await startSecond();
    },
  };
  return kcp;
}
