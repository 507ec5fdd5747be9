// An admission webhook that a pod serves, with the worker's own openssl.
import { createAuthority, issue } from "../../src/system/certificates.ts";
import { service } from "./clusters.ts";

const SCRIPT = `mkfifo /tmp/reply
while :; do
  chroot /host /usr/bin/openssl s_server -quiet -accept 8443 -naccept 1 -cert /run/hook/cert -key /run/hook/key </tmp/reply | {
    uid=$(grep -m 1 -o '"request":{"uid":"[^"]*' | cut -d '"' -f 6)
    body='{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"'$uid'","allowed":false,"status":{"message":"the pod says no"}}}'
    printf 'HTTP/1.1 200 OK\\r\\nContent-Type: application/json\\r\\nConnection: close\\r\\nContent-Length: %s\\r\\n\\r\\n%s' \${#body} "$body"
    cat >/dev/null
  } >/tmp/reply
done`;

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
