// Confines the processes of a tenant control plane, through host/sandbox.pl.
import { basename, dirname, join } from "node:path";
import { diskID } from "../../../api/host-names.ts";
import { INNER_PORTS, SANDBOX_PATHS } from "../../../api/tenancy.ts";
import type { Sandbox } from "../../../api/v1alpha1/host-process.ts";
import { FOLDER_PARTS, readRecord } from "../../../image/disk-record.ts";
import { hubNamespace, wireHub } from "../../../network/hub.ts";
import { forwardRequest, type Setting, scriptWords } from "../../../network/launch-script.ts";
import { GUESTS_GID, OUTER_ON_NETWORK as OUTER, OUTER_TAP } from "../../../network/layout.ts";
import { exists } from "../../../system/files.ts";
import { type Home, type HomeConfig, isRoot } from "../../../system/home.ts";
import { isPortFree } from "../../../system/ports.ts";
import { requireProgram } from "../../../system/run.ts";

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

  async function open({ disk, network, publish }: Sandbox): Promise<OpenSandbox> {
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
        return /^[\w-]+$/.test(name) && (await exists(join(programs, name))) ? join(programs, name) : undefined;
      },
      async confine([program = "", ...args], workDir, files) {
        const shown = { data, [basename(SANDBOX_PATHS.programs)]: programs, [basename(SANDBOX_PATHS.files)]: files };
        const settings: Setting[] = [
          ["namespace", hubNamespace(home, id)],
          ["user", user],
          ["dns", OUTER.dns],
          ...Object.entries(shown).map(([name, folder]): Setting => ["show", folder && `${name}:${folder}`]),
          ...(publish ? await outletSettings(publish) : []),
        ];
        const inside = dirname(program) === programs ? join(SANDBOX_PATHS.programs, basename(program)) : program;
        return [requireProgram("perl"), ...(await scriptWords(workDir, "sandbox.pl", settings, [inside, ...args]))];
      },
    };
  }
  return { open };
}

async function outletSettings({ address, port: host }: NonNullable<Sandbox["publish"]>): Promise<Setting[]> {
  const ports = [
    { address, host, protocol: "TCP", guest: INNER_PORTS.api },
    { address, host, protocol: "UDP", guest: INNER_PORTS.tunnel },
  ] as const;
  for (const { protocol } of ports) {
    if (!(await isPortFree(host, address, protocol))) throw new Error(`port ${host} on ${address} is in use; free it`);
  }
  return [
    ["outer", OUTER_TAP],
    ["outer-cidr", OUTER.cidr],
    ["outer-gid", GUESTS_GID],
    ["slirp4netns", requireProgram("slirp4netns")],
    ...ports.map((port): Setting => ["forward", forwardRequest(port, OUTER)]),
  ];
}
