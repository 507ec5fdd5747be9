// What a person should know about a home that has come up.

import { conditionOf } from "../../api/meta.ts";
import { checkContact } from "../../enrollment/contact.ts";
import { requireLinger } from "../../supervisor/systemd/at-boot.ts";
import { messageOf } from "../../system/errors.ts";
import { type Home, type HomeConfig, isRoot } from "../../system/home.ts";

/** Also turns lingering on where it may, since systemd ends a user's services at the last logout. */
export async function warningsAfterUp(home: Home, config: HomeConfig): Promise<string[]> {
  const warnings: string[] = [];
  if (!isRoot() && config.supervisor === "systemd") {
    await requireLinger().catch((error) => warnings.push(`your last logout will end every VM: ${messageOf(error)}`));
  }
  const network = conditionOf((await checkContact(home, config)).status, "PrivateNetwork");
  if (network?.status === "False") warnings.push(`guests have no way out of this host: ${network.message}`);
  return warnings;
}
