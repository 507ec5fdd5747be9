// The container images that every worker has, as one OCI layout. Each is one static program.

import { createHash } from "node:crypto";
import { copyFile, mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { treeProgram } from "../../programs/tree/layout.ts";
import { ARCHITECTURE } from "../../system/architecture.ts";
import { run } from "../../system/run.ts";

const LAYOUT = "usr/share/hearth/images";
const MEDIA = "application/vnd.oci.image";

interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

export async function writePreloadedImages(tree: string, work: string, coreDNS: string): Promise<void> {
  const layout = join(tree, LAYOUT);
  await mkdir(join(layout, "blobs/sha256"), { recursive: true });

  async function blob(type: string, content: Buffer | object): Promise<Descriptor> {
    const data = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const hex = createHash("sha256").update(data).digest("hex");
    await writeFile(join(layout, "blobs/sha256", hex), data);
    return { mediaType: `${MEDIA}.${type}`, digest: `sha256:${hex}`, size: data.length };
  }

  async function image(name: string, fill: (root: string) => Promise<void>, config: object): Promise<object> {
    const root = join(work, name);
    await mkdir(join(root, "bin"), { recursive: true });
    await fill(root);
    await run("chmod", ["-R", "a+rX", root]);
    const same = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"];
    await run("tar", ["--create", ...same, "--file", `${root}.tar`, "--directory", root, "."]);
    const layer = await blob("layer.v1.tar", await readFile(`${root}.tar`));
    const rootfs = { type: "layers", diff_ids: [layer.digest] };
    const manifest = await blob("manifest.v1+json", {
      schemaVersion: 2,
      mediaType: `${MEDIA}.manifest.v1+json`,
      config: await blob("config.v1+json", { architecture: ARCHITECTURE.go, os: "linux", config, rootfs }),
      layers: [layer],
    });
    await writeFile(join(layout, `${name}.digest`), manifest.digest);
    return { ...manifest, annotations: { "io.containerd.image.name": `localhost/${name}:latest` } };
  }

  const pause = async (root: string): Promise<void> =>
    copyFile(await treeProgram(tree, "catatonit"), join(root, "pause"));
  const manifests = [
    await image("pause", pause, { Entrypoint: ["/pause", "-P"], User: "65535:65535" }),
    await image("busybox", (root) => layOutBusybox(tree, root), { Cmd: ["sh"], Env: ["PATH=/bin"] }),
  ];
  // It is left out of the index, which a worker imports before it joins. The worker's own registry serves it.
  await image("coredns", (root) => copyFile(coreDNS, join(root, "coredns")), { Entrypoint: ["/coredns"] });
  await writeFile(join(layout, "index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
  await writeFile(join(layout, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));
}

async function layOutBusybox(tree: string, root: string): Promise<void> {
  const busybox = await treeProgram(tree, "busybox");
  await copyFile(busybox, join(root, "bin/busybox"));
  for (const applet of (await run(busybox, ["--list"])).trim().split("\n")) {
    if (applet !== "busybox") await symlink("busybox", join(root, "bin", applet));
  }
  for (const folder of ["etc", "root", "tmp"]) await mkdir(join(root, folder));
  await run("chmod", ["1777", join(root, "tmp")]);
  await writeFile(join(root, "etc/passwd"), "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n");
  await writeFile(join(root, "etc/group"), "root:x:0:\nnogroup:x:65534:\n");
}
