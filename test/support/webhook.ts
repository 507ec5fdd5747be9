// An admission webhook that a pod serves. It runs this machine's openssl on the worker's libraries.
import { readFile } from "node:fs/promises";
import { createAuthority, issue } from "../../src/system/certificates.ts";
import { ensurePackages } from "./apt.ts";
import { type OpenCluster, service } from "./clusters.ts";

const SCRIPT = `mkfifo /tmp/reply
until [ -x /host/openssl ]; do sleep 1; done
while :; do
  chroot /host /openssl s_server -quiet -accept 8443 -naccept 1 -cert /run/hook/cert -key /run/hook/key </tmp/reply | {
    uid=$(grep -m 1 -o '"request":{"uid":"[^"]*' | cut -d '"' -f 6)
    body='{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"'$uid'","allowed":false,"status":{"message":"the pod says no"}}}'
    printf 'HTTP/1.1 200 OK\\r\\nContent-Type: application/json\\r\\nConnection: close\\r\\nContent-Length: %s\\r\\n\\r\\n%s' \${#body} "$body"
    cat >/dev/null
  } >/tmp/reply
done`;

/** Waits for the webhook's pod, and gives it the program that it needs. */
export async function startWebhook(cluster: OpenCluster): Promise<void> {
  await ensurePackages({ openssl: "openssl" });
  await cluster.kubectl(["wait", "pod/hook", "--for=condition=Ready", "--timeout=400s"]);
  const install = "base64 -d >/host/openssl && chmod +x /host/openssl";
  const program = await readFile("/usr/bin/openssl", "base64");
  await cluster.kubectl(["exec", "-i", "hook", "--", "sh", "-c", install], program);
}

/** It refuses ConfigMaps that have the label hook=yes. */
export async function webhookObjects(node: string): Promise<object[]> {
  const authority = await createAuthority("hook", 86_400);
  const data = await issue(authority, { name: "hook", serves: ["hook.default.svc"], seconds: 86_400 });
  const volumeMounts = [
    { name: "host", mountPath: "/host" },
    { name: "tls", mountPath: "/host/run/hook" },
  ];
  const spec = {
    nodeSelector: { "kubernetes.io/hostname": node },
    terminationGracePeriodSeconds: 0,
    containers: [{ name: "hook", image: "localhost/busybox", command: ["sh", "-c", SCRIPT], volumeMounts }],
    volumes: [
      { name: "host", hostPath: { path: "/" } },
      { name: "tls", configMap: { name: "hook" } },
    ],
  };
  const webhook = {
    name: "hook.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds: 30,
    objectSelector: { matchLabels: { hook: "yes" } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["configmaps"] }],
    clientConfig: { caBundle: btoa(authority.cert), service: { name: "hook", namespace: "default", port: 8443 } },
  };
  return [
    { kind: "ConfigMap", metadata: { name: "hook" }, data },
    { kind: "Pod", metadata: { name: "hook", labels: { app: "hook" } }, spec },
    service("hook", 8443),
    {
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "ValidatingWebhookConfiguration",
      metadata: { name: "hook" },
      webhooks: [webhook],
    },
  ];
}
