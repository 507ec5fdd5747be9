import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { commonStatus, rules } from "./fields.ts";

// The rules sit on the object, since the API server quotes a string that a rule of its own refuses.
const spec = z
  .object({
    publicKey: z.string().max(131_072).describe("SSH public keys, as in an authorized_keys file."),
  })
  .meta(
    rules(
      {
        rule: "!self.publicKey.matches('PRIVATE KEY( BLOCK)? ?----|PuTTY-User-Key-File|b3BlbnNzaC1rZXktdjE')",
        message: "is a private key; give the public one, from the .pub file",
        fieldPath: ".publicKey",
      },
      {
        rule: "self.publicKey.contains('AAAA') || self.publicKey.contains('PRIVATE KEY')",
        message: 'must hold an SSH public key, such as "ssh-ed25519 AAAA…"',
        fieldPath: ".publicKey",
      },
    ),
  );

const status = z.object({
  fingerprints: z.array(z.string()).optional().describe("As ssh-keygen -l prints them."),
  ...commonStatus,
});

export type CredentialStatus = z.output<typeof status>;
export type Credential = Resource<z.output<typeof spec>, CredentialStatus>;

export const schema: Schema = {
  description: "SSH public keys that may log in to the VMs that name it.",
  spec,
  status,
  columns: [READY, { name: "Fingerprint", jsonPath: ".status.fingerprints[0]" }, AGE, MESSAGE],
};
