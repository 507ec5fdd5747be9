// A helm chart of one StatefulSet. Each start of its pod adds a line to a file on its claim, which it then serves.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";

const labels = { app: "notes" };
const container = {
  name: "notes",
  image: "localhost/busybox",
  command: ["sh", "-c", "echo $NODE >>/data/index.html; sync; exec httpd -f -h /data"],
  env: [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
  volumeMounts: [{ name: "data", mountPath: "/data" }],
  ports: [{ name: "http", containerPort: 80 }],
};
const claim = {
  metadata: { name: "data" },
  spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "{{ .Values.size }}" } } },
};
const service = (name: string, spec: object) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { selector: labels, ports: [{ port: 8080, targetPort: "http" }], ...spec },
});

const FILES = {
  "Chart.yaml": { apiVersion: "v2", name: "notes", version: "1.0.0" },
  "values.yaml": { size: "64Mi" },
  "templates/inside.yaml": service("notes", {}),
  "templates/outside.yaml": service("public", { type: "LoadBalancer" }),
  "templates/pods.yaml": {
    apiVersion: "apps/v1",
    kind: "StatefulSet",
    metadata: { name: "notes" },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [container], terminationGracePeriodSeconds: 1 } },
      volumeClaimTemplates: [claim],
    },
  },
};

export async function writeChart(folder: string): Promise<string> {
  await mkdir(join(folder, "templates"), { recursive: true });
  for (const [path, content] of Object.entries(FILES)) await writeFile(join(folder, path), JSON.stringify(content));
  return folder;
}
