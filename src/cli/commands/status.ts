import { conditionOf } from "../../api/meta.ts";
import { checkContact } from "../../enrollment/contact.ts";
import { inspectComponents, storeProblem } from "../../install/home/health.ts";
import { withSupervisor } from "../../install/home/units.ts";
import { loadKubeconfig } from "../../kube/client/kubeconfig.ts";
import { agentKubeconfig, homeAt, requireHomeConfig } from "../../system/home.ts";
import { lastBackupAt } from "../../system/last-backup.ts";
import { table } from "../output/table.ts";
import { EXIT } from "../usage.ts";

export async function statusCommand({ output }: { output: string }): Promise<void> {
  const home = homeAt();
  const config = await requireHomeConfig(home);
  const components = await withSupervisor(home, config, (supervisor) => inspectComponents(home, config, supervisor));
  const running = components.every((component) => component.ready);
  const contact = running || config.joined ? await checkContact(home, config) : {};
  const pressure = conditionOf(contact.status, "DiskPressure")?.message;
  const hold = contact.hold && pressure ? `${contact.hold}; ${pressure}` : contact.hold;
  const lost = (await storeProblem(home, config)) ?? contact.lost;
  const ready = running && !lost;
  if (!ready) process.exitCode = EXIT.failed;
  const server = (await loadKubeconfig(agentKubeconfig(home, config)).catch(() => undefined))?.server;
  const lastBackup = await lastBackupAt(home);
  if (output === "json") {
    const { hostName, supervisor } = config;
    return console.log(
      JSON.stringify(
        { ready, hold: lost ?? hold, home: home.root, hostName, supervisor, server, lastBackup, components },
        null,
        2,
      ),
    );
  }
  const rows = components.map((row) => [
    row.name,
    row.state,
    row.ready ? "yes" : "no",
    `${row.pid ?? "-"}`,
    `${row.restarts}`,
  ]);
  console.log(table([["COMPONENT", "STATE", "READY", "PID", "RESTARTS"], ...rows]));
  console.log(
    `\nHost "${config.hostName}" in ${home.root}, under the ${config.supervisor} supervisor. API: ${server ?? "none yet"}`,
  );
  console.log(`Last good backup: ${lastBackup ? `${ageOf(lastBackup)} ago` : "none"}`);
  if (hold) console.error(hold);
  if (!ready) console.error(lost ?? `hearth is not ready; run "hearth up", or read the logs in ${home.logs}`);
}

function ageOf(then: Date): string {
  const minutes = Math.max(0, Math.floor((Date.now() - then.getTime()) / 60_000));
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / (24 * 60))} days`;
}
