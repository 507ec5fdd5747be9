import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { loadKubeconfig } from "../kube/client/kubeconfig.ts";
import { keyDigest } from "../protocol/stream-tokens.ts";
import { agentKubeconfig, type Home, type HomeConfig, streamCertificate } from "../system/home.ts";

/**
 * The TLS credential with which an agent serves streams and calls other hosts. Either `ca` signed it, or callers pin
 * `streamKey`.
 */
export interface AgentTls {
  ca?: string;
  cert?: string;
  key?: string;
  streamKey?: string;
}

export async function loadAgentTls(home: Home, config: HomeConfig): Promise<AgentTls> {
  if (config.external) {
    const pem = await readFile(streamCertificate(home), "utf8");
    return { cert: pem, key: pem, streamKey: keyDigest(new X509Certificate(pem).publicKey) };
  }
  const { ca, cert, key } = await loadKubeconfig(agentKubeconfig(home));
  return { ca, cert, key };
}
