// "hearth set": edits a VM, and says what has to wait.
import { isDeepStrictEqual } from "node:util";
import { conditionOf } from "../../api/meta.ts";
import type { PublishedPort } from "../../api/published-port.ts";
import type { Mount } from "../../api/v1alpha1/guest.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { SpecChanges } from "../../client/edits.ts";
import { connect, type Vm } from "../../client/index.ts";
import { withCredential } from "../../client/keys.ts";
import { given } from "../../client/lifecycle.ts";
import { UsageError } from "../usage.ts";
import { waitOn } from "../waiting.ts";
import { guestPath, parseVolume, planMount, withFolders } from "./mounts.ts";
import {
  parseAllowed,
  parsePublished,
  plainFields,
  readKeyFiles,
  requireVolumes,
  type SpecFlags,
} from "./spec-flags.ts";

interface SetOptions extends SpecFlags {
  unpublish?: string[];
  detach?: string[];
  unmount?: string[];
  disallow?: string[];
  removeKeys?: boolean;
}

type Spec = VirtualMachine["spec"];

export async function setCommand(name: string, options: SetOptions): Promise<void> {
  const sshKeys = await readKeyFiles(options);
  const volumes = (options.volume ?? []).map(parseVolume);
  const hearth = await connect(options);
  const vm = await hearth.get(name);
  const changesTo = (spec: Spec, folderMounts: Mount[] = [], credential?: string): SpecChanges => ({
    ...given(plainFields(options)),
    ...listChanges(spec, options, folderMounts, credential),
  });
  // This also finds what is to be removed and is not there.
  const isEmpty = Object.keys(changesTo(vm.object.spec)).length === 0;
  if (isEmpty && sshKeys.length === 0 && !options.mount)
    throw new UsageError('say what to change; "hearth set --help" lists the options');
  await requireVolumes(
    hearth,
    volumes.map((volume) => volume.name),
  );
  const host = vm.object.status?.agent?.hostName;
  const folders = await Promise.all((options.mount ?? []).map((text) => planMount(hearth, text, undefined)));
  const away = folders.find(({ offer }) => offer && host && offer.hostName !== host);
  if (away) throw new Error(`VM "${name}" is on host "${host}", so it can't mount a folder of this machine's`);

  await withFolders(hearth, vm.object.metadata.name, folders, (folderMounts) =>
    withCredential(hearth.api, { namespace: hearth.namespace, owner: vm.object }, sshKeys, async (credential) => {
      const edit = (spec: Spec): SpecChanges => changesTo(spec, folderMounts, credential);
      await waitOn(name, options.timeout, (wait) => vm.update(edit, wait)).catch((error) => {
        throw /^gave up/.test(error.message) ? new Error(`${error.message}; the edit stays in its spec`) : error;
      });
      return vm.object;
    }),
  );
  report(vm, options);
}

/** Only the lists that an option names. */
function listChanges(
  spec: Spec,
  options: SetOptions,
  folderMounts: Mount[],
  credential: string | undefined,
): SpecChanges {
  const { publish, unpublish, volume, detach, unmount, allow, disallow, removeKeys } = options;
  const added = (volume ?? []).map(parseVolume);
  const changes: SpecChanges = {};
  if (publish ?? unpublish) {
    const kept = without(spec.ports, unpublish, "publishes no port", (port, text) =>
      matchesPort(port, parsePublished(text)),
    );
    const fresh = (publish ?? []).map(parsePublished).filter((port) => !kept.some((had) => matchesPort(had, port)));
    changes.ports = [...kept, ...fresh];
  }
  if (volume ?? detach) {
    const kept = without(spec.volumes, detach, "has no Volume", (had, name) => had === name);
    changes.volumes = [...new Set([...kept, ...added.map(({ name }) => name)])];
  }
  const newMounts = [...added.flatMap(({ mount }) => mount ?? []), ...folderMounts];
  if (newMounts.length > 0 || (detach ?? unmount)) {
    const kept = without(
      spec.mounts,
      unmount,
      "has no mount at",
      ({ path }, text) => path === guestPath(text, "--unmount"),
    );
    const others = kept.filter(({ volume = "" }) => !detach?.includes(volume));
    const isReplaced = (mount: Mount): boolean => newMounts.some(({ path }) => path === mount.path);
    // A folder comes only at a restart, and until then the guest would write to its root.
    const covered = others.find(
      (mount) => mount.volume && isReplaced(mount) && !added.some(({ name }) => name === mount.volume),
    );
    if (covered)
      throw new Error(
        `Volume "${covered.volume}" is mounted at ${covered.path}; add --unmount ${covered.path} to replace it`,
      );
    changes.mounts = [...others.filter((mount) => !isReplaced(mount)), ...newMounts];
  }
  if (allow ?? disallow) {
    const kept = without(spec.allow, disallow, "does not allow", (entry, text) =>
      isSameEntry(entry, parseAllowed(text)),
    );
    changes.allow = [
      ...kept,
      ...(allow ?? []).map(parseAllowed).filter((entry) => !kept.some((had) => isSameEntry(had, entry))),
    ];
  }
  if (credential ?? removeKeys)
    changes.credentials = [...(removeKeys ? [] : (spec.credentials ?? [])), ...(credential ? [credential] : [])];
  return Object.fromEntries(
    Object.entries(changes).map(([field, list]) => [field, (list as unknown[]).length > 0 ? list : null]),
  );
}

function without<T>(
  list: T[] = [],
  texts: string[] = [],
  lack: string,
  matches: (item: T, text: string) => boolean,
): T[] {
  const unknown = texts.find((text) => !list.some((item) => matches(item, text)));
  if (unknown !== undefined) throw new Error(`the VM ${lack} ${unknown}`);
  return list.filter((item) => !texts.some((text) => matches(item, text)));
}

/** What `asked` leaves out matches anything, but for the protocol. */
function matchesPort(port: PublishedPort, asked: PublishedPort): boolean {
  const { guest, host = port.host, address = port.address, protocol = "TCP" } = asked;
  return port.guest === guest && port.host === host && port.address === address && port.protocol === protocol;
}

function isSameEntry(a: { to: string; ports?: number[] }, b: { to: string; ports?: number[] }): boolean {
  return a.to === b.to && isDeepStrictEqual(a.ports, b.ports);
}

function report({ name, object: { spec, status } }: Vm, options: SetOptions): void {
  const restart = conditionOf(status, "RestartRequired");
  const applied = conditionOf(status, "Applied");
  if (restart?.status === "True") console.log(`VM "${name}" needs a restart: ${restart.message}.`);
  else if (applied?.status === "False") console.log(`VM "${name}" is edited, but ${applied.message}.`);
  else console.log(`VM "${name}" is changed.`);

  for (const { address, host, guest, protocol } of options.publish ? (status?.ports ?? []) : [])
    console.log(`${address}:${host} -> ${guest}/${protocol.toLowerCase()}`);
  const lacksMaximum = (options.cpus && !spec.maxCpus) || (options.memory && !spec.maxMemory);
  if (restart?.status === "True" && lacksMaximum)
    console.error("A VM that has --max-cpus and --max-memory changes its size without a restart.");
  const ceiling = conditionOf(status, "WithinCeiling");
  if (ceiling?.status === "False") console.error(`Warning: ${ceiling.message}`);
  if (options.allow && spec.egress !== "none")
    console.error("It still reaches all that its egress permits; --egress none leaves only the list.");
}
