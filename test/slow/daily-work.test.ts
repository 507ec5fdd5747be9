// A developer's day on Debian, from the first command to a rollback.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { succeed } from "../support/command.ts";
import { ensureContainersImage } from "../support/debian-image.ts";
import { sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const sh = (line) => h.sh("dev", line);
const SERVER = "/busybox httpd -f -p 80 -h /www";

let project: string;

async function get(port) {
  const exposed = await h.island.expose(port);
  return until("the server", async () => (await fetch(`http://127.0.0.1:${exposed}/page`)).text());
}

beforeAll(async () => {
  project = join(h.folder, "project");
  await mkdir(project);
  const image = await ensureContainersImage();
  await h.hearth([
    "run",
    "dev",
    "--image",
    image,
    "--memory",
    "1Gi",
    "--disk",
    "4Gi",
    "--sudo-user",
    "me",
    "--mount",
    `${project}:/src`,
  ]);
});

test("an ordinary user builds the host's project, and may use sudo", async () => {
  await writeFile(join(project, "page"), "hello\n");
  await writeFile(
    join(project, "build"),
    "mkdir -p root/www; cp page root/www; cp /.hearth/bin/busybox root; tar -C root -cf image.tar .\n",
  );
  expect(await sh("cd /src && sh -e build && id -un && sudo id -un && git init -q . && git status --short page")).toBe(
    "me\nroot\n?? page",
  );
  expect(await readFile(join(project, "root/www/page"), "utf8")).toBe("hello\n");
});

test("Docker runs a local image, whose server is reached on a port that is added afterwards", async () => {
  await sh(`sudo docker import /src/image.tar site && sudo docker run -d -p 8000:80 site ${SERVER}`);
  expect(await sh("sudo docker info --format {{.Driver}}")).toBe("overlay2");
  await h.hearth(["set", "dev", "-p", "18000:8000"]);
  expect(await get(18000)).toBe("hello\n");
});

test("podman runs one too, with and without root", async () => {
  for (const podman of ["sudo podman", "podman"]) {
    expect(
      await sh(`${podman} import -q /src/image.tar site >/dev/null && ${podman} run --rm site /busybox cat /www/page`),
    ).toBe("hello");
  }
});

test("git pushes over the settings of ssh-config", async () => {
  const config = join(h.folder, "ssh_config");
  await writeFile(config, await h.hearth(["ssh-config"]));
  await sh("git init -q --bare repo.git");
  const clone = join(h.folder, "clone");
  await succeed(["git", "init", "-q", clone]);
  await succeed([
    "git",
    "-C",
    clone,
    "-c",
    "user.name=me",
    "-c",
    "user.email=me@example.com",
    "commit",
    "-qm",
    "first",
    "--allow-empty",
  ]);
  const push = [
    "git",
    "-C",
    clone,
    "-c",
    `core.sshCommand=ssh -F ${config}`,
    "push",
    "dev.default.hearth:repo.git",
    "HEAD:refs/heads/work",
  ];
  expect((await h.beginInside(push).ended).status).toBe(0);
  expect(await sh("git -C repo.git log --format=%s work")).toBe("first");
});

test("a Volume comes and goes under udev", async () => {
  await h.hearth(["volume", "create", "data", "--size", "64Mi", "--delete-with", "dev"]);
  await h.hearth(["set", "dev", "--volume", "data:/data"]);
  expect(await sh("touch /data/mine && readlink -f /dev/disk/by-id/virtio-data")).toBe("/dev/sda");
  await h.hearth(["set", "dev", "--detach", "data"]);
  expect(await sh("ls /data; lsblk -no NAME | grep -c sd; true")).toBe("0");
});

test("a broken system is rolled back, and the project keeps its latest edit", async () => {
  await h.hearth(["snapshot", "dev", "good"]);
  await writeFile(join(project, "page"), "edited\n");
  await h.attempt(["exec", "root@dev", "--", "rm", "-rf", "/usr/bin", "/etc"]);
  await h.hearth(["rollback", "dev", "good"]);
  expect(await sh("cat /src/page; sudo docker images --format {{.Repository}}")).toBe("edited\nsite");
});
