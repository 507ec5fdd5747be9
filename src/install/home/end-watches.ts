import { type Home, requireHomeConfig, unitPrefix } from "../../system/home.ts";
import { answers } from "./health.ts";
import { rest, withSupervisor } from "./units.ts";

const PATIENCE_MS = 300_000;

/**
 * Kubernetes checks a watch's rights only when it opens, and its caller chooses how long it lasts.
 * So the only way to end a revoked user's is to restart the API server. Guests do not notice.
 */
export async function endAllWatches(home: Home): Promise<void> {
  const config = await requireHomeConfig(home);
  const name = `${unitPrefix(config)}apiserver`;
  await withSupervisor(home, config, async (supervisor) => {
    const before = await supervisor.inspect(name);
    if (before.state !== "running") return;
    // On SIGTERM it would serve its watches for another minute.
    process.kill(before.identity.pid, "SIGKILL");
    const since = performance.now();
    while (performance.now() - since < PATIENCE_MS) {
      const unit = await supervisor.inspect(name);
      const isNew = unit.state === "running" && unit.identity.invocationID !== before.identity.invocationID;
      if (isNew && (await answers(home, config, "apiserver"))) return;
      await rest(since);
    }
    throw new Error(`the API server did not come back; read ${home.logs}`);
  });
}
