import type { UnitSpec } from "../../../supervisor/supervisor.ts";
import { isRoot } from "../../../system/home.ts";
import { run } from "../../../system/run.ts";

/** Resolves a name, a uid or uid:gid. Undefined means the agent's own user. */
export async function resolveUser(user: string | undefined): Promise<UnitSpec["user"]> {
  if (!user) return undefined;
  const resolved = await lookUp(user);
  if (resolved.uid === process.getuid?.() && resolved.gid === process.getgid?.()) return undefined;
  if (!isRoot()) throw new Error(`spec.user "${user}" needs an agent that runs as root`);
  return resolved;
}

async function lookUp(user: string): Promise<NonNullable<UnitSpec["user"]>> {
  const [, uid, gid] = /^(\d{1,9})(?::(\d{1,9}))?$/.exec(user) ?? [];
  if (uid && gid) return { uid: Number(uid), gid: Number(gid), groups: [] };
  const ids = async (flag: string): Promise<number[]> =>
    (await run("id", [flag, "--", user])).trim().split(" ").map(Number);
  try {
    const [[own = Number.NaN], groups] = await Promise.all([ids("-u"), ids("-G")]);
    return { uid: own, gid: groups[0] ?? own, groups };
  } catch {
    if (uid) return { uid: Number(uid), gid: Number(uid), groups: [] };
    throw new Error(`spec.user "${user}" is not a user on this host`);
  }
}
