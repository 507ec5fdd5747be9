import "reflect-metadata";
import { createHash, createPrivateKey, createPublicKey, KeyObject, randomBytes } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

/** Both are PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface Subject {
  name: string;
  groups?: string[];
  /** The names and addresses that it may serve. */
  serves?: string[];
  client?: boolean;
  seconds: number;
}

export async function createAuthority(name: string, seconds: number): Promise<KeyPair> {
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity(seconds),
    name: [{ CN: [name] }],
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { cert: `${certificate.toString("pem")}\n`, key: exportKey(keys) };
}

export async function issue(authority: KeyPair, subject: Subject): Promise<KeyPair> {
  const keys = await generateKeys();
  return { cert: await certify(authority, subject, keys.publicKey), key: exportKey(keys) };
}

export async function certify(
  authority: KeyPair,
  { name, groups = [], serves = [], client, seconds }: Subject,
  publicKey: CryptoKey | x509.PublicKey,
): Promise<string> {
  const issuer = new x509.X509Certificate(authority.cert);
  const usages = [
    ...(serves.length > 0 ? [x509.ExtendedKeyUsage.serverAuth] : []),
    ...(client ? [x509.ExtendedKeyUsage.clientAuth] : []),
  ];
  const names = serves.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value }));
  const certificate = await x509.X509CertificateGenerator.create({
    ...validity(seconds),
    subject: [...groups.map((group) => ({ O: [group] })), { CN: [name] }] as x509.JsonName,
    issuer: issuer.subjectName,
    publicKey,
    signingKey: (await importKeys(authority.key)).privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(usages),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return `${certificate.toString("pem")}\n`;
}

export async function signingRequest(name: string, key: string): Promise<string> {
  const fields = { name: [{ CN: [name] }], keys: await importKeys(key), signingAlgorithm: ALGORITHM };
  return (await x509.Pkcs10CertificateRequestGenerator.create(fields)).toString("pem");
}

export interface Asked {
  /** The common name. Empty unless the request has exactly one. */
  name: string;
  groups: string[];
  /** Each alternative name, as "dns:NAME", "ip:ADDRESS" and so on. */
  serves: string[];
  publicKey: x509.PublicKey;
  keyDigest: string;
}

/** Undefined unless it is a request that its own key has signed. */
export async function readSigningRequest(pem: string): Promise<Asked | undefined> {
  try {
    const request = new x509.Pkcs10CertificateRequest(pem);
    const { publicKey, subjectName } = request;
    const keyDigest = createHash("sha256").update(Buffer.from(publicKey.rawData)).digest("hex");
    const [name = "", another] = subjectName.getField("CN");
    const serves = request.extensions
      .flatMap((extension) =>
        extension instanceof x509.SubjectAlternativeNameExtension ? extension.names.toJSON() : [],
      )
      .map(({ type, value }) => `${type}:${value}`);
    const asked = {
      name: another === undefined ? name : "",
      groups: subjectName.getField("O"),
      serves,
      publicKey,
      keyDigest,
    };
    return (await request.verify()) ? asked : undefined;
  } catch {
    return undefined;
  }
}

async function importKeys(pem: string): Promise<CryptoKeyPair> {
  const pkcs8 = new Uint8Array(createPrivateKey(pem).export({ format: "der", type: "pkcs8" }));
  const spki = new Uint8Array(createPublicKey(pem).export({ format: "der", type: "spki" }));
  return {
    privateKey: await crypto.subtle.importKey("pkcs8", pkcs8, ALGORITHM, false, ["sign"]),
    publicKey: await crypto.subtle.importKey("spki", spki, ALGORITHM, true, ["verify"]),
  };
}

function generateKeys(): Promise<CryptoKeyPair> {
  return crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
}

/** Validity starts up to a day early, to allow for clocks that disagree. */
function validity(seconds: number): { serialNumber: string; notBefore: Date; notAfter: Date } {
  const now = Date.now();
  return {
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    notBefore: new Date(now - Math.min(DAY_MS, seconds * 100)),
    notAfter: new Date(now + seconds * 1000),
  };
}

function exportKey({ privateKey }: CryptoKeyPair): string {
  return KeyObject.from(privateKey).export({ format: "pem", type: "pkcs8" }).toString();
}
