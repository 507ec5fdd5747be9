import { generateKeyPair } from "node:crypto";
import { promisify } from "node:util";
import { AUTHORITY, INNER_PORTS, SERVICES } from "../../../../api/tenancy.ts";
import { renderKubeconfig } from "../../../../kube/client/kubeconfig.ts";
import type { Asked, KeyPair } from "../../../../system/certificates.ts";

/** The contents of files, by file name. */
export type Files = Record<string, string>;

export interface Pki {
  /** How long the certificates from `issue` are valid. */
  seconds: number;
  /** The entries that `AUTHORITY` names. */
  createAuthority(cluster: string): Promise<Files>;
  /** Returns every file that a control plane reads, the authority's included. `addresses` are the API server's. */
  issue(authority: Files, addresses: string[]): Promise<Files>;
  readRequest(pem: string): Promise<Pick<Asked, "name" | "groups" | "serves"> | undefined>;
}

export const FRONT_PROXY = "front-proxy-client";
const AUTHORITY_SECONDS = 20 * 365 * 86_400;
const API_NAMES = [
  "kubernetes",
  "kubernetes.default",
  "kubernetes.default.svc",
  "kubernetes.default.svc.cluster.local",
];

/** Loaded on demand: the module is large, and an installation without Clusters never needs it. */
const certificates = (): Promise<typeof import("../../../../system/certificates.ts")> =>
  import("../../../../system/certificates.ts");

export function createPki(seconds: number): Pki {
  return {
    seconds,
    async createAuthority(cluster) {
      const { cert, key } = await (await certificates()).createAuthority(cluster, AUTHORITY_SECONDS);
      const { privateKey } = await promisify(generateKeyPair)("ec", {
        namedCurve: "P-256",
        publicKeyEncoding: { type: "spki", format: "pem" },
        privateKeyEncoding: { type: "sec1", format: "pem" },
      });
      return { [AUTHORITY.cert]: cert, [AUTHORITY.key]: key, [AUTHORITY.serviceAccountKey]: privateKey };
    },
    async issue(files, addresses) {
      const { createAuthority, issue } = await certificates();
      const authority = { cert: files[AUTHORITY.cert] ?? "", key: files[AUTHORITY.key] ?? "" };
      const master = (name: string): Promise<KeyPair> =>
        issue(authority, { name, groups: ["system:masters"], client: true, seconds });
      const kubeconfig = async (name: string): Promise<string> =>
        renderKubeconfig({
          server: `https://127.0.0.1:${INNER_PORTS.api}`,
          ca: authority.cert,
          ...(await master(name)),
        });
      const named = (name: string, { cert, key }: KeyPair): Files => ({ [`${name}.crt`]: cert, [`${name}.key`]: key });
      const serves = [...new Set([...API_NAMES, "localhost", "127.0.0.1", SERVICES.api, ...addresses])];
      const frontProxy = await createAuthority("front-proxy", seconds);
      return {
        ...files,
        // Workers' tunnels check that the server's certificate has this name.
        ...named("apiserver", await issue(authority, { name: "kube-apiserver", serves, seconds })),
        ...named("kubelet-client", await master("kube-apiserver-kubelet-client")),
        ...named("admin", await master("hearth:manager")),
        ...named("front-proxy", await issue(frontProxy, { name: FRONT_PROXY, client: true, seconds })),
        "front-proxy-ca.crt": frontProxy.cert,
        "controller-manager.conf": await kubeconfig("system:kube-controller-manager"),
        "scheduler.conf": await kubeconfig("system:kube-scheduler"),
      };
    },
    readRequest: async (pem) => (await certificates()).readSigningRequest(pem),
  };
}
