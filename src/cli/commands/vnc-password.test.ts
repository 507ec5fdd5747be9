import { expect, test } from "vitest";
import { challengeResponse } from "./vnc-password.ts";

test("a challenge is answered as noVNC answers it", async () => {
  const { DESECBCipher } = await import("../../../node_modules/@novnc/novnc/core/crypto/des.js");
  const challenge = Buffer.from("0123456789abcdef");
  const cipher = DESECBCipher.importKey(new Uint8Array(Buffer.from("pa55Word")), { name: "DES-ECB" }, false, [
    "encrypt",
  ]);
  expect(challengeResponse(challenge, "pa55Word")).toEqual(Buffer.from(cipher.encrypt({ name: "DES-ECB" }, challenge)));
});
