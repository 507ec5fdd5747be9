import { setupDebianImage } from "../../src/cache/setup.ts";
import { cacheFolder } from "../../src/system/home.ts";

/** podman and Docker, with those of their recommended packages that running a container needs, also without root. */
export const CONTAINER_PACKAGES = [
  "aardvark-dns",
  "catatonit",
  "crun",
  "docker-cli",
  "docker.io",
  "iptables",
  "netavark",
  "nftables",
  "passt",
  "podman",
  "uidmap",
];

/** The path of the image "debian" with podman and Docker, which is built into the cache on first use. */
export function ensureContainersImage(): Promise<string> {
  return setupDebianImage(cacheFolder(), () => {}, CONTAINER_PACKAGES);
}
