import { realpath, stat } from "node:fs/promises";
import { isReady, keyFor } from "../../api/meta.ts";
import { OBJECT_NAME, shortID } from "../../api/names.ts";
import { readyMadeImage } from "../../api/ready-made-images.ts";
import { connect, type Hearth, type MachineImage, type MachineImageSpec, MachineImages } from "../../client/index.ts";
import { isOciPath } from "../../image/oci/detect.ts";
import { isApiError } from "../../kube/client/api.ts";
import { unlessMissing } from "../../system/errors.ts";
import { homeAt, readHomeConfig } from "../../system/home.ts";
import { withProgress } from "../output/progress.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { readyMadeSpec } from "./ready-made.ts";

const LOOKS_LIKE_FILE = /^[/.~]|^[^:]*\.(qcow2|img|raw|ext4|iso|tar|tgz|gz|xz|zst)$/;
const OCI_FILE = /^(oci|oci-archive|docker-archive):([^:]+)(.*)$/;

interface ImportOptions
  extends GlobalOptions,
    Pick<MachineImageSpec, "sha256" | "checksums" | "insecure" | "boot" | "pullSecret"> {
  memory?: string;
  host?: string;
}

interface Source {
  spec: MachineImageSpec;
  /** Changes when a local file does. */
  version?: string;
}

export async function importCommand(name: string, given: string | undefined, options: ImportOptions): Promise<void> {
  if (given === undefined && !readyMadeImage(name))
    throw new UsageError(`"${name}" is not a short name that "hearth image list" shows, so give its source too`);
  const source = given ?? name;
  const { insecure, boot, pullSecret, memory: recommendedMemory, host: hostName } = options;
  const sha256 = options.sha256?.replace(/^sha256:/, "");
  const hearth = await connect(options);
  const qualified = (object: string): string => (object.includes("/") ? object : `${hearth.namespace}/${object}`);
  const [, kind, copied] = /^(vm|volume)\/([^/:@]+)$/.exec(source) ?? [];
  const field = kind === "vm" ? "fromVirtualMachine" : "fromVolume";
  // A VM's disks hold its secrets.
  const own = copied && { spec: { [field]: qualified(copied), namespaces: [hearth.namespace] } };
  const { spec, version }: Source = own || (await sourceSpec(source));
  const earlier = await hearth.api.get(MachineImages, keyFor(name));
  const { status } = await importWithProgress(hearth, name, {
    spec: {
      ...spec,
      sha256,
      checksums: options.checksums ?? (sha256 ? undefined : spec.checksums),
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
  const readyMade = readyMadeSpec(text);
  if (readyMade) {
    await importIfAbsent(hearth, text, { ...readyMade, hostName: runsOn });
    return text;
  }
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

/** An image that has the name already wins, unless it is a failed import of the same source. */
async function importIfAbsent(hearth: Hearth, name: string, spec: MachineImageSpec): Promise<void> {
  try {
    const existing = await hearth.api.get(MachineImages, keyFor(name));
    const isSame = existing?.spec.builtin === spec.builtin && existing?.spec.url === spec.url;
    const hasFailed = existing?.status?.phase === "Failed" && !existing.status.content;
    if (!existing) await importWithProgress(hearth, name, { spec });
    else if (isSame && hasFailed) await importWithProgress(hearth, name, { spec: existing.spec });
  } catch (error) {
    // Users may not read MachineImages, and a kcp tenant has no such kind. If the image is missing, the VM says who can get it.
    if (!isApiError(error, "Forbidden") && !isApiError(error, "NotFound")) throw error;
  }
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
  const readyMade = readyMadeSpec(text);
  if (readyMade) return { spec: readyMade };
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
