import { RoleBindings } from "../../api/kinds.ts";
import { openSession } from "../../client/session.ts";
import { listUsers } from "../../enrollment/user.ts";
import { endAllWatches } from "../../install/home/end-watches.ts";
import { homeAt } from "../../system/home.ts";
import { table } from "../output/table.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";

export async function listUsersCommand(options: GlobalOptions): Promise<void> {
  const users = await listUsers((await openSession(options)).api, options.namespace);
  if (users.length === 0) return console.error('There are no users; "hearth user kubeconfig NAME" makes one.');
  const rows = users.map(({ name, namespace, binding }) => [name, namespace, binding.metadata.creationTimestamp]);
  console.log(table([["NAME", "NAMESPACE", "SINCE"], ...rows]));
}

export async function revokeUserCommand(name: string, options: GlobalOptions): Promise<void> {
  const { api } = await openSession(options);
  const named = (await listUsers(api, options.namespace)).filter((user) => user.name === name);
  const [user, other] = named;
  if (!user) throw new Error(`there is no user "${name}"; "hearth user list" shows those that there are`);
  if (other) {
    throw new UsageError(
      `"${name}" is a user in ${named.map(({ namespace }) => namespace).join(" and ")}; pick one with -n`,
    );
  }
  await api.delete(RoleBindings, user.binding);
  if (options.kubeconfig)
    console.error(
      "Its open watches end only when the API server restarts, which this command does on the first machine.",
    );
  else await endAllWatches(homeAt());
  console.log(`User "${name}" of ${user.namespace} is revoked. Open sessions end within seconds, and VMs run on.`);
}
