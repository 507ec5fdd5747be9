import { realpath, stat } from "node:fs/promises";
import { isReady, keyFor } from "../../api/meta.ts";
import { OBJECT_NAME, shortID } from "../../api/names.ts";
import { connect, type Hearth, type MachineImage, type MachineImageSpec, MachineImages } from "../../client/index.ts";
import { isOciPath } from "../../image/oci/detect.ts";
import { unlessMissing } from "../../system/errors.ts";
import { homeAt, readHomeConfig } from "../../system/home.ts";
import { withProgress } from "../output/progress.ts";
import type { GlobalOptions } from "../usage.ts";

const LOOKS_LIKE_FILE = /^[/.~]|^[^:]*\.(qcow2|img|raw|ext4|iso|tar|tgz|gz|xz|zst)$/;
const OCI_FILE = /^(oci|oci-archive|docker-archive):([^:]+)(.*)$/;

interface ImportOptions extends GlobalOptions, Pick<MachineImageSpec, "sha256" | "insecure" | "boot" | "pullSecret"> {
  memory?: string;
  host?: string;
}

interface Source {
  spec: MachineImageSpec;
  /** Changes when a local file does. */
  version?: string;
}

export async function importCommand(name: string, source: string, options: ImportOptions): Promise<void> {
  const { insecure, boot, pullSecret, memory: recommendedMemory, host: hostName } = options;
  const sha256 = options.sha256?.replace(/^sha256:/, "");
  const hearth = await connect(options);
  const qualified = (object: string): string => (object.includes("/") ? object : `${hearth.namespace}/${object}`);
  const vm = /^vm\/([^/:@]+)$/.exec(source)?.[1];
  // A VM's disk holds its secrets.
  const own = vm && { spec: { fromVirtualMachine: qualified(vm), namespaces: [hearth.namespace] } };
  const { spec, version }: Source = own || (await sourceSpec(source));
  const earlier = await hearth.api.get(MachineImages, keyFor(name));
  const { status } = await importWithProgress(hearth, name, {
    spec: {
      ...spec,
      sha256,
      insecure,
      boot,
      recommendedMemory,
      hostName: hostName ?? (version && (await thisHost())),
      pullSecret: pullSecret && qualified(pullSecret),
    },
    version,
  });
  const inNamespace = hearth.namespace === "default" ? "" : ` -n ${hearth.namespace}`;
  const state =
    earlier && isReady(earlier) ? "was imported before, and is not fetched again. It has" : "is ready, with";
  console.log(
    `Image "${name}" ${state} sha256 ${status?.content?.sha256}. Try: hearth run NAME --image ${name}${inNamespace}`,
  );
}

/** The MachineImage for `run --image`. A source gets one named after it, so that it is imported once. */
export async function imageFor(hearth: Hearth, text: string, runsOn?: string): Promise<string> {
  if (OBJECT_NAME.test(text)) {
    const isFile = (await unlessMissing(stat(text)))?.isFile();
    if (!isFile || (await hearth.api.get(MachineImages, keyFor(text)))) return text;
  }
  const { spec, version } = await sourceSpec(text);
  const hostName = version ? await thisHost() : runsOn;
  const last =
    text
      .replace(/[?#@].*/s, "")
      .split("/")
      .findLast(Boolean) ?? "";
  const stem = (last.toLowerCase().match(/[a-z0-9]+/g) ?? ["image"]).join("-").slice(0, 40).replace(/-$/, "");
  const name = `${stem}-${shortID(JSON.stringify([spec, version, hostName]), 8)}`;
  await importWithProgress(hearth, name, { spec: { ...spec, hostName } });
  return name;
}

/** A file is read by the agent of this machine. The first host is the default. */
async function thisHost(): Promise<string | undefined> {
  const config = await readHomeConfig(homeAt()).catch(() => undefined);
  return config?.joined && config.hostName;
}

function importWithProgress(hearth: Hearth, name: string, { spec, version }: Source): Promise<MachineImage> {
  return withProgress((progress) =>
    hearth.importImage(name, spec, { version, onProgress: (message) => progress(`${name}: ${message}`) }),
  );
}

async function sourceSpec(text: string): Promise<Source> {
  if (/^https?:\/\//i.test(text)) return { spec: { url: text } };
  const [, transport, file = text.replace(/^file:\/\//, ""), tag] = OCI_FILE.exec(text) ?? [];
  const path = await unlessMissing(realpath(file));
  if (!path && (transport || LOOKS_LIKE_FILE.test(file))) throw new Error(`there is no file ${file}`);
  if (!path) return { spec: { oci: text } };
  const { size, mtimeMs } =
    (await unlessMissing(stat(`${path}/index.json`)).catch(() => undefined)) ?? (await stat(path));
  const version = `${size} ${mtimeMs}`;
  if (transport) return { spec: { oci: `${transport}:${path}${tag}` }, version };
  return { spec: (await isOciPath(path)) ? { oci: path } : { path }, version };
}
