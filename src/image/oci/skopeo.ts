import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { schemeProxies } from "../../system/download/proxy.ts";
import { messageOf } from "../../system/errors.ts";
import { exists } from "../../system/files.ts";
import { requireProgram, run } from "../../system/run.ts";

const HOST_POLICY = "/etc/containers/policy.json";

/** skopeo ran and failed. The message is its own. */
export class CopyFailed extends Error {}

/**
 * Runs `skopeo copy` in the folder `work`. Paths in `args` are relative to it, since skopeo
 * ends a path at its first colon. Its home is `work`/scratch, where it finds none of the user's logins.
 */
export async function skopeoCopy(args: string[], work: string, signal: AbortSignal): Promise<void> {
  const home = join(work, "scratch", "skopeo");
  await mkdir(home, { recursive: true });
  const folders = ["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "DOCKER_CONFIG", "TMPDIR"];
  // A host need not have a bundle of authorities. skopeo also trusts those in the host's folders of them.
  const authorities = join(home, "authorities.pem");
  await writeFile(authorities, rootCertificates.join("\n"));
  const env = {
    ...Object.fromEntries(folders.map((name) => [name, home])),
    ...schemeProxies(),
    REGISTRY_AUTH_FILE: "",
    SSL_CERT_FILE: process.env.SSL_CERT_FILE || authorities,
  };
  const policy = (await exists(HOST_POLICY)) ? [] : ["--insecure-policy"];
  const command = [requireProgram("skopeo"), ...policy, "--tmpdir", home, "copy", "--quiet", "--remove-signatures"];
  // If skopeo outlived a killed agent, it would write into the next attempt's folder.
  await run("setpriv", ["--pdeathsig", "KILL", ...command, ...args], { cwd: work, env, signal }).catch((error) => {
    signal.throwIfAborted();
    const fatal = /level=fatal msg="(.*)"/s.exec(messageOf(error))?.[1];
    if (!fatal) throw new Error(messageOf(error).replace(/^setpriv/, "skopeo"));
    const plain = fatal.replace(/\\+n/g, " ").replace(/\\+"/g, '"');
    throw new CopyFailed(plain.replace(/^initializing source \S+ /, "").trim());
  });
}
