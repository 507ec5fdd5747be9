// How people name container images. The CLI loads this, so it imports nothing.

export interface RegistrySource {
  kind: "registry";
  /** The host, with its port if it has one. */
  registry: string;
  repository: string;
  /** The whole name, with a digest or else a tag. */
  reference: string;
}

export interface FileSource {
  /** With `path`, the content tells which of the others it is. */
  kind: "oci" | "oci-archive" | "docker-archive" | "path";
  path: string;
  /** Picks one of several images. */
  tag?: string;
}

export type OciSource = RegistrySource | FileSource;

const DOCKER_HUB = "docker.io";
const DOCKER_HUB_ALIASES = ["index.docker.io", "registry-1.docker.io"];
const LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?";
const HOST = new RegExp(`^(?:${LABEL}(?:\\.${LABEL})*|\\[[0-9a-f:]+\\])(?::\\d{1,5})?$`, "i");
const COMPONENT = /^[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/;
const MAX_NAME_LENGTH = 255;

/** Throws, with the cause, if `text` names no image. Paths must be absolute. */
export function parseOciSource(text: string): OciSource {
  if (text.startsWith("/")) return { kind: "path", path: text };
  const file = /^(oci|oci-archive|docker-archive):([^:]*)(?::(.*))?$/s.exec(text);
  if (!file) return parseRegistrySource(text.replace(/^docker:\/\//, ""));
  const [, kind, path = "", tag] = file;
  if (!path.startsWith("/")) throw new Error(`the path in "${text}" must be absolute, as in ${kind}:/srv/image`);
  return { kind: kind as FileSource["kind"], path, ...(tag && { tag }) };
}

/** The one name of a registry that has several. */
export function canonicalRegistry(host: string): string {
  const name = host.toLowerCase();
  return DOCKER_HUB_ALIASES.includes(name) ? DOCKER_HUB : name;
}

function parseRegistrySource(text: string): RegistrySource {
  // This message leaves the text out, since it may hold a password.
  if (/@.*\//s.test(text)) throw new Error("an image's name can't hold a login; put that in a pull secret");
  const refuse = (cause: string): Error => new Error(`"${text}" is not the name of a container image: ${cause}`);
  if (text.includes("://")) throw refuse("leave out the scheme, as in registry.example.com/app:1");
  const [, name = "", tag, digest] = /^([^@]*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  if (name.length > MAX_NAME_LENGTH) throw refuse(`it is longer than ${MAX_NAME_LENGTH} characters`);

  const parts = name.split("/");
  const [first = ""] = parts;
  // Docker's rule for telling a host from a user of Docker Hub.
  const hasHost = parts.length > 1 && /[.:A-Z]|^localhost$/.test(first);
  const host = (hasHost && parts.shift()) || DOCKER_HUB;
  if (!HOST.test(host)) throw refuse(`"${host}" is not a host, and a path must be absolute`);
  if (!parts.every((part) => COMPONENT.test(part)))
    throw refuse("use lower-case letters and digits, joined by . _ - or /, as in debian:12");
  if (tag !== undefined && !TAG.test(tag)) throw refuse("a tag is 1 to 128 letters, digits and . _ -");
  if (digest !== undefined && !DIGEST.test(digest)) throw refuse("a digest is sha256: and 64 hex digits");

  const registry = canonicalRegistry(host);
  if (registry === DOCKER_HUB && parts.length === 1) parts.unshift("library");
  const repository = parts.join("/");
  const version = digest ? `@${digest}` : `:${tag ?? "latest"}`;
  return { kind: "registry", registry, repository, reference: `${registry}/${repository}${version}` };
}
