import { generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { seal, unseal } from "./seal.ts";

const pair = () =>
  generateKeyPairSync("ec", {
    namedCurve: "P-256",
    publicKeyEncoding: { type: "spki", format: "der" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  });

test("only its recipient opens a sealed text, and only as it was sealed", () => {
  const recipient = pair();
  const other = pair();
  const sealed = seal("a token", recipient.publicKey);
  expect(unseal(sealed, recipient.privateKey)).toBe("a token");
  expect(() => unseal(sealed, other.privateKey)).toThrow();
  const [fresh, , tag] = sealed.split(".");
  expect(() =>
    unseal([fresh, Buffer.from("a token").toString("base64url"), tag].join("."), recipient.privateKey),
  ).toThrow();
});
