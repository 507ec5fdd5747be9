// Confines the processes of a tenant control plane, through `hearth-native sandbox`.
import { chmod, mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { diskID } from "../../../api/host-names.ts";
import { INNER_PORTS, SANDBOX_PATHS } from "../../../api/tenancy.ts";
import type { BalancedPort, Sandbox } from "../../../api/v1alpha1/host-process.ts";
import { FOLDER_PARTS, readRecord } from "../../../image/disk-record.ts";
import { hubNamespace, wireHub } from "../../../network/hub.ts";
import { type HelperSettings, launcherCommand, prepareHelper } from "../../../network/launcher.ts";
import { OUTER_ON_NETWORK as OUTER } from "../../../network/layout.ts";
import { exists, publish as publishFile } from "../../../system/files.ts";
import { type Home, type HomeConfig, isRoot } from "../../../system/home.ts";
import { isPortFree } from "../../../system/ports.ts";

export interface OpenSandbox {
  user: number;
  /** The path of the Disk's own program of this name, if it has one. */
  program(name: string | undefined): Promise<string | undefined>;
  /** The command that runs `argv` inside. It must start in `workDir`. */
  confine(argv: string[], workDir: string, files: string | undefined): Promise<string[]>;
}

export function createSandboxes(home: Home, config: HomeConfig): { open(sandbox: Sandbox): Promise<OpenSandbox> } {
  /** The processes of one sandbox start together, and share one wiring. */
  const wiring = new Map<string, Promise<void>>();

  async function open({ disk, network, publish, balance }: Sandbox): Promise<OpenSandbox> {
    if (!isRoot()) throw new Error("spec.sandbox needs an agent that runs as root");
    const id = diskID(disk);
    const data = join(home.disks, id, FOLDER_PARTS.data);
    const programs = join(home.disks, id, FOLDER_PARTS.programs);
    const user = (await readRecord(join(home.disks, id)))?.user;
    if (!user) throw new Error(`Disk "${disk}" is not a folder on this host`);
    if (!wiring.has(id))
      wiring.set(
        id,
        wireHub(home, config, id, network, user).finally(() => wiring.delete(id)),
      );
    await wiring.get(id);
    return {
      user,
      async program(name = "") {
        // The launcher is that program too.
        if (balance) return "/proc/self/exe";
        return /^[\w-]+$/.test(name) && (await exists(join(programs, name))) ? join(programs, name) : undefined;
      },
      async confine([program = "", ...args], workDir, files) {
        const shown = balance
          ? await prepareBalancer(workDir)
          : { data, [basename(SANDBOX_PATHS.programs)]: programs, [basename(SANDBOX_PATHS.files)]: files };
        const helper = publish && (await prepareOutlet(workDir, publish));
        const ports = balance?.map(({ address, host, protocol }) => ({ address, host, protocol }));
        const settings = {
          namespace: hubNamespace(home, id),
          user,
          dns: OUTER.dns,
          show: shown,
          helper,
          balance: ports,
        };
        const inside = dirname(program) === programs ? join(SANDBOX_PATHS.programs, basename(program)) : program;
        const command = await launcherCommand(workDir, "sandbox", {
          settings,
          argv: [inside, ...(balance ? ["balance"] : args)],
        });
        return [command.exec, ...command.args];
      },
    };
  }
  return { open };
}

const NOBODY = 65_534;

/** The command of a relay, which is a balancer in the host's own network. It must start in `workDir`. */
export async function relayCommand(relay: BalancedPort[], workDir: string): Promise<string[]> {
  const settings = {
    namespace: "/proc/self/ns/net",
    user: NOBODY,
    dns: OUTER.dns,
    show: await prepareBalancer(workDir),
    balance: relay.map(({ address, host, protocol }) => ({ address, host, protocol })),
  };
  const command = await launcherCommand(workDir, "sandbox", { settings, argv: ["/proc/self/exe", "balance"] });
  return [command.exec, ...command.args];
}

const TARGETS = { folder: "balance", file: "targets.json" };

/** A balancer faces the network, so it is shown its targets and none of the control plane's data. */
async function prepareBalancer(workDir: string): Promise<Record<string, string>> {
  const folder = join(workDir, TARGETS.folder);
  await mkdir(folder, { recursive: true });
  await chmod(folder, 0o755);
  return { data: folder };
}

/** Does nothing until the balancer has been prepared. native/forward/balance.go reads the file. */
export async function writeTargets(workDir: string, ports: BalancedPort[]): Promise<void> {
  const folder = join(workDir, TARGETS.folder);
  if (!(await exists(folder))) return;
  await publishFile(join(folder, TARGETS.file), async (partial) => {
    await writeFile(partial, JSON.stringify(ports));
    await chmod(partial, 0o644);
  });
}

async function prepareOutlet(
  workDir: string,
  { address, port: host }: NonNullable<Sandbox["publish"]>,
): Promise<HelperSettings> {
  const ports = [
    { address, host, protocol: "TCP", guest: INNER_PORTS.api },
    { address, host, protocol: "UDP", guest: INNER_PORTS.tunnel },
  ] as const;
  for (const { protocol } of ports) {
    if (!(await isPortFree(host, address, protocol))) throw new Error(`port ${host} on ${address} is in use; free it`);
  }
  return prepareHelper(workDir, { outer: OUTER, target: OUTER.address, ports: [...ports] });
}
