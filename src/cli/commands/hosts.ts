import { buffer } from "node:stream/consumers";
import { LOCAL_PROVIDER } from "../../api/tenancy.ts";
import { openSession } from "../../client/session.ts";
import { createTransport } from "../../kube/client/transport.ts";
import { homeAt, requireHomeConfig } from "../../system/home.ts";
import { decodeText } from "../../system/text.ts";
import { withProgress } from "../output/progress.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { checkHostName, checkListenAddress, printWarnings } from "./installation.ts";

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

async function requireListening(): Promise<void> {
  if ((await requireHomeConfig(homeAt())).address) return;
  throw new Error('no other machine can reach this installation; run "hearth up --listen ADDRESS" first');
}

export async function tokenCommand(options: GlobalOptions & { ttl: number }): Promise<void> {
  const { connection } = await openSession(options);
  if (!options.kubeconfig) await requireListening();
  const { createJoinToken } = await import("../../enrollment/token.ts");
  console.log(await createJoinToken(createTransport(connection), connection, options.ttl));
}

export async function joinCommand(
  token: string,
  options: { name: string; listen: string; atBoot?: boolean },
): Promise<void> {
  const { name: hostName, listen: address, atBoot } = options;
  checkHostName(hostName);
  checkListenAddress(address);
  const invitation = token === "-" ? decodeText(await buffer(process.stdin)) : token;
  const { joinFleet } = await import("../../install/join.ts");
  const config = await withProgress((progress) =>
    joinFleet(homeAt(), invitation, { hostName, address, atBoot }, progress),
  );
  await printWarnings(homeAt(), config);
  console.log(`This machine has joined as host "${hostName}".`);
}

export async function userCommand(
  name: string,
  { namespace = "default", ttl }: GlobalOptions & { ttl: number },
): Promise<void> {
  const bad = [name, namespace].find((word) => !DNS_LABEL.test(word));
  if (bad !== undefined) throw new UsageError(`"${bad}" must be up to 63 lower-case letters, digits and inner hyphens`);
  const { userKubeconfig } = await import("../../enrollment/user.ts");
  process.stdout.write(await userKubeconfig(homeAt(), name, namespace, ttl));
}

export async function inviteCommand(buyer: string, { name, ttl }: { name: string; ttl: number }): Promise<void> {
  const bad = [buyer, name].find((word) => !DNS_LABEL.test(word) || word.length > 48);
  if (bad !== undefined) throw new UsageError(`"${bad}" must be up to 48 lower-case letters, digits and inner hyphens`);
  if (name === LOCAL_PROVIDER) throw new UsageError(`to a buyer, "${name}" means itself; choose another --name`);
  await requireListening();
  const items = await (await import("../../enrollment/buyer.ts")).inviteBuyer(homeAt(), buyer, name, ttl);
  console.log(JSON.stringify({ apiVersion: "v1", kind: "List", items }, null, 2));
}
