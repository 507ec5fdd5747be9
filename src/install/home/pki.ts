import { createHash, createPrivateKey, generateKeyPairSync, X509Certificate } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";
import { agentUser, MANAGER_USER } from "../../api/manifests/access.ts";
import { agentServerName } from "../../api/names.ts";
import { renderKubeconfig } from "../../kube/client/kubeconfig.ts";
import type { KeyPair, Subject } from "../../system/certificates.ts";
import { YEAR_SECONDS } from "../../system/clock.ts";
import { exists, readText, writeAtomic } from "../../system/files.ts";
import { addressOf, agentKubeconfig, type Home, type HomeConfig, streamCertificate } from "../../system/home.ts";

const AUTHORITY_SECONDS = 20 * YEAR_SECONDS;
const LEAF_SECONDS = 5 * YEAR_SECONDS;
const RENEW_WITHIN_MS = YEAR_SECONDS * 1000;

/** The files that can't be made again, and that a backup therefore holds. */
export const AUTHORITY_FILES = ["ca.crt", "ca.key", "etcd-ca.crt", "etcd-ca.key", "service-account.key"];

/** Makes or renews the home's keys, certificates and kubeconfigs. Returns a digest that changes when any does. */
export async function ensurePki(home: Home, config: HomeConfig): Promise<string> {
  const { id, hostName, ports } = config;
  await mkdir(home.pki, { recursive: true });
  const digest = createHash("sha256");

  async function ensure(
    file: string,
    usable: (pair: KeyPair) => boolean,
    make: () => Promise<KeyPair>,
  ): Promise<KeyPair> {
    const [cert, key] = await Promise.all([
      readText(join(home.pki, `${file}.crt`)),
      readText(join(home.pki, `${file}.key`)),
    ]);
    let pair = cert && key ? { cert, key } : undefined;
    if (!pair || !usable(pair)) {
      pair = await make();
      await writeAtomic(join(home.pki, `${file}.key`), pair.key);
      await writeAtomic(join(home.pki, `${file}.crt`), pair.cert);
    }
    digest.update(pair.cert);
    return pair;
  }
  const authority = (file: string): Promise<KeyPair> =>
    ensure(
      file,
      () => true,
      async () =>
        (await import("../../system/certificates.ts")).createAuthority(`hearth-${id}-${file}`, AUTHORITY_SECONDS),
    );
  const leaf = (file: string, issuer: KeyPair, subject: Omit<Subject, "seconds">): Promise<KeyPair> =>
    ensure(
      file,
      (pair) => isGood(pair, issuer, subject.serves),
      async () => (await import("../../system/certificates.ts")).issue(issuer, { ...subject, seconds: LEAF_SECONDS }),
    );

  // etcd trusts every client of its authority, so it must not share one with users.
  const etcdCA = await authority("etcd-ca");
  await leaf("etcd", etcdCA, { name: "etcd", serves: ["127.0.0.1"], client: true });
  await leaf("etcd-client", etcdCA, { name: "apiserver", client: true });

  const ca = await authority("ca");
  await leaf("apiserver", ca, { name: "apiserver", serves: [addressOf(config), "localhost"] });
  const users = [
    { file: "admin", name: "hearth:admin", groups: ["system:masters"], path: home.kubeconfig },
    { file: "manager", name: MANAGER_USER, path: join(home.pki, "manager.kubeconfig") },
    { file: "agent", name: agentUser(hostName), serves: [agentServerName(hostName)], path: agentKubeconfig(home) },
  ];
  for (const { file, path, ...subject } of users) {
    const pair = await leaf(file, ca, { ...subject, client: true });
    const server = `https://${addressOf(config)}:${ports.apiserver}`;
    const kept = await readText(path);
    // A kubeconfig that still fits is left alone, since kubectl keeps the user's namespace in it.
    const fits = kept?.includes(server) && kept.includes(Buffer.from(pair.cert).toString("base64"));
    if (!fits) await writeAtomic(path, renderKubeconfig({ server, ca: ca.cert, ...pair }));
  }

  const signingKey = join(home.pki, "service-account.key");
  if (!(await exists(signingKey))) {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    await writeAtomic(signingKey, privateKey.export({ format: "pem", type: "sec1" }));
  }
  return digest.digest("hex");
}

/** Callers pin the certificate's key, so the authority that signs it is thrown away. */
export async function ensureStreamCertificate(home: Home, { hostName }: HomeConfig): Promise<void> {
  if (await exists(streamCertificate(home))) return;
  const { createAuthority, issue } = await import("../../system/certificates.ts");
  const subject = { name: agentUser(hostName), serves: [agentServerName(hostName)], client: true };
  const authority = await createAuthority(hostName, AUTHORITY_SECONDS);
  const { cert, key } = await issue(authority, { ...subject, seconds: AUTHORITY_SECONDS });
  await mkdir(home.pki, { recursive: true });
  await writeAtomic(streamCertificate(home), cert + key);
}

function isGood(pair: KeyPair, issuer: KeyPair, serves: string[] = []): boolean {
  const certificate = new X509Certificate(pair.cert);
  const current =
    Date.parse(certificate.validFrom) <= Date.now() && Date.parse(certificate.validTo) - Date.now() > RENEW_WITHIN_MS;
  return (
    current &&
    serves.every((name) => (isIP(name) ? certificate.checkIP(name) : certificate.checkHost(name))) &&
    certificate.checkPrivateKey(createPrivateKey(pair.key)) &&
    certificate.verify(new X509Certificate(issuer.cert).publicKey)
  );
}
