import "reflect-metadata";
import { createPrivateKey, KeyObject, randomBytes } from "node:crypto";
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
  days: number;
}

export async function createAuthority(name: string, days: number): Promise<KeyPair> {
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity(days),
    name: [{ CN: [name] }],
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return encode(certificate, keys);
}

export async function issue(
  authority: KeyPair,
  { name, groups = [], serves = [], client, days }: Subject,
): Promise<KeyPair> {
  const keys = await generateKeys();
  const issuer = new x509.X509Certificate(authority.cert);
  const der = new Uint8Array(createPrivateKey(authority.key).export({ format: "der", type: "pkcs8" }));
  const usages = [
    ...(serves.length > 0 ? [x509.ExtendedKeyUsage.serverAuth] : []),
    ...(client ? [x509.ExtendedKeyUsage.clientAuth] : []),
  ];
  const names = serves.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value }));
  const certificate = await x509.X509CertificateGenerator.create({
    ...validity(days),
    subject: [...groups.map((group) => ({ O: [group] })), { CN: [name] }] as x509.JsonName,
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: await crypto.subtle.importKey("pkcs8", der, ALGORITHM, false, ["sign"]),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(usages),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return encode(certificate, keys);
}

function generateKeys(): Promise<CryptoKeyPair> {
  return crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
}

/** It starts a day back, for clocks that disagree. */
function validity(days: number): { serialNumber: string; notBefore: Date; notAfter: Date } {
  const now = Date.now();
  return {
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    notBefore: new Date(now - DAY_MS),
    notAfter: new Date(now + days * DAY_MS),
  };
}

function encode(certificate: x509.X509Certificate, { privateKey }: CryptoKeyPair): KeyPair {
  const key = KeyObject.from(privateKey).export({ format: "pem", type: "pkcs8" }).toString();
  return { cert: `${certificate.toString("pem")}\n`, key };
}
