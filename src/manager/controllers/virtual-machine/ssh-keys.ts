import { type Secret, secretBytes, secretData } from "../../../api/kinds.ts";
import { SSH_SECRET } from "../../../api/names.ts";
import { newEd25519Key, openSshPrivateKey, publicKeyLine } from "../../../api/ssh-keys.ts";
import type { VirtualMachineStatus } from "../../../api/v1alpha1/virtual-machine.ts";

/** The data of a VM's SSH Secret: its host key, and the key that hearth's clients log in with. */
export function generateSshSecretData(): Record<string, string> {
  const host = newEd25519Key();
  const client = newEd25519Key();
  return secretData({
    [SSH_SECRET.hostKey]: host.export({ format: "pem", type: "pkcs8" }).toString(),
    [SSH_SECRET.hostPublicKey]: publicKeyLine(host),
    [SSH_SECRET.clientKey]: openSshPrivateKey(client),
    [SSH_SECRET.clientPublicKey]: `${publicKeyLine(client)} hearth`,
  });
}

/** What a VM's status says of its SSH Secret. */
export function sshIdentity(secret: Secret | undefined): Pick<VirtualMachineStatus, "sshSecret" | "sshHostKeys"> {
  if (!secret) return {};
  return { sshSecret: secret.metadata.name, sshHostKeys: [secretBytes(secret, SSH_SECRET.hostPublicKey).toString()] };
}
