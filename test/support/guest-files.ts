// The cases for a guest's files, copies and forwarded ports. The guest has a user "ada".

import { randomBytes } from "node:crypto";
import { constants } from "node:fs";
import { chmod, mkdir, readdir, readFile, readlink, stat, symlink, truncate, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { expect, test } from "vitest";
import type { Vm } from "../../src/client/index.ts";
import { run } from "../../src/system/run.ts";
import { HEARTH, type Installation } from "./installation.ts";
import { until } from "./wait.ts";

export function filesSuite(h: Installation, vm: () => Vm): void {
  const sh = async (line: string) => (await vm().exec(["sh", "-c", line])).stdout.trim();
  async function folderWith(name: string, files: Record<string, string>): Promise<string> {
    const folder = join(h.folder, name);
    for (const [path, contents] of Object.entries(files)) {
      await mkdir(join(folder, path, ".."), { recursive: true });
      await writeFile(join(folder, path), contents);
    }
    return folder;
  }

  test("are written, read, listed, moved and removed as with node:fs", async () => {
    const bytes = randomBytes(1_000_000);
    await vm().writeFile("/srv/new/a", bytes, { mode: 0o640 });
    await vm().appendFile("/srv/new/é b", "one");
    await vm().appendFile("/srv/new/é b", " two");
    await vm().mkdir("/srv/new/x/y", { recursive: true });
    await vm().symlink("a", "/srv/new/link");
    expect((await vm().readFile("/srv/new/link")).equals(bytes)).toBe(true);
    expect((await buffer(vm().createReadStream("/srv/new/a"))).equals(bytes)).toBe(true);
    expect(await vm().stat("/srv/new/link")).toMatchObject({ size: 1_000_000, mode: 0o100640 });
    expect([await vm().readlink("/srv/new/link"), await vm().realpath("/srv/new/link")]).toEqual(["a", "/srv/new/a"]);
    await vm().rename("/srv/new/é b", "/srv/new/x/c");
    await vm().copyFile("/srv/new/x/c", "/srv/new/d");
    await vm().truncate("/srv/new/d", 5);
    await vm().utimes("/srv/new/d", 1, new Date(2000));
    await vm().chown("/srv/new/d", 7, 8);
    await vm().chmod("/srv/new/d", 0o600);
    expect([await vm().readFile("/srv/new/d", "utf8"), await sh("stat -c '%Y %u %g %a' /srv/new/d")]).toEqual([
      "one t",
      "2 7 8 600",
    ]);
    const entries = await vm().readdir("/srv/new", { withFileTypes: true });
    expect(entries.map((each) => [each.name, each.isDirectory(), each.isSymbolicLink()])).toEqual([
      ["a", false, false],
      ["d", false, false],
      ["link", false, true],
      ["x", true, false],
    ]);
    await expect(vm().rm("/srv/new")).rejects.toMatchObject({ code: "EISDIR" });
    await vm().rm("/srv/new", { recursive: true });
    await vm().rm("/srv/new", { force: true });
    await expect(vm().readFile("/srv/new/a")).rejects.toMatchObject({
      code: "ENOENT",
      message: expect.stringContaining("/srv/new/a"),
    });
  });

  test("take node:fs's numeric arguments", async () => {
    await vm().mkdir("/srv/numbers", 0o700);
    await sh("cd /srv/numbers; echo a >a; echo b >b; chmod 600 a");
    await expect(vm().copyFile("/srv/numbers/a", "/srv/numbers/b", constants.COPYFILE_EXCL)).rejects.toMatchObject({
      code: "EEXIST",
    });
    await vm().copyFile("/srv/numbers/a", "/srv/numbers/c", constants.COPYFILE_EXCL);
    await vm().access("/srv/numbers/a", constants.W_OK);
    await expect(vm().access("/srv/numbers/a", constants.X_OK)).rejects.toMatchObject({ code: "EACCES" });
    await expect(vm().access("/etc/passwd", { mode: constants.W_OK, user: "ada" })).rejects.toMatchObject({
      code: "EACCES",
    });
    expect(await sh("cd /srv/numbers; cat b c; stat -c %a . c; ls -A")).toBe("b\na\n700\n600\na\nb\nc");
  });

  test("that are overwritten keep another's ownership, and their other names", async () => {
    await sh("cd /tmp; echo old >shared; chmod 666 shared; echo old >first; ln first second");
    await vm().writeFile("/tmp/shared", "new\n", { user: "ada" });
    await vm().writeFile("/tmp/first", "new\n");
    expect(await sh("cd /tmp; cat shared second; stat -c '%U %a' shared; ls -A | grep partial")).toBe(
      "new\nnew\nroot 666",
    );
  });

  test("a read of a FIFO that was given up takes nothing from the next reader", async () => {
    await sh("mknod /run/fifo p");
    await expect(vm().readFile("/run/fifo", { signal: AbortSignal.timeout(500) })).rejects.toMatchObject({
      name: "TimeoutError",
    });
    await until("the agent to close it", async () => (await sh("ls -l /proc/$PPID/fd | grep -c fifo")) === "0");
    const [read] = await Promise.all([vm().readFile("/run/fifo", "utf8"), sh("echo through >/run/fifo")]);
    expect(read).toBe("through\n");
  });

  test("are a user's own, and are refused to a user without the right", async () => {
    await vm().writeFile("notes/a", "mine", { user: "ada" });
    expect(await sh("stat -c %U /home/ada/notes /home/ada/notes/a")).toBe("ada\nada");
    await expect(vm().readFile("/etc/shadow", { user: "ada" })).rejects.toMatchObject({ code: "EACCES" });
    await expect(vm().writeFile("/etc/passwd", "", { user: "ada" })).rejects.toMatchObject({ code: "EACCES" });
  });

  test("of the kernel are written in place, and a full disk keeps what was there", async () => {
    await vm().writeFile("/proc/sys/kernel/domainname", "written");
    expect(await vm().readFile("/proc/sys/kernel/domainname", "utf8")).toBe("written\n");
    await sh("mount -t tmpfs -o size=64k none /mnt; echo old >/mnt/file");
    await expect(vm().writeFile("/mnt/file", randomBytes(2_000_000))).rejects.toMatchObject({ code: "ENOSPC" });
    expect(await sh("ls -A /mnt; cat /mnt/file; umount /mnt")).toBe("file\nold");
  });

  test("are watched, also in folders that come later", async () => {
    await vm().mkdir("/srv/watched");
    const watcher = await vm().watch("/srv/watched", { recursive: true });
    await sh("cd /srv/watched; mkdir -p a/b; echo x >a/b/c");
    const seen = [];
    for await (const { kind, filename } of watcher) {
      seen.push(`${kind} ${filename}`);
      if (seen.at(-1) === "create a/b/c") await vm().rm("/srv/watched/a/b/c", { force: true });
      if (kind === "remove") break;
    }
    expect(seen).toEqual(expect.arrayContaining(["create a", "create a/b", "create a/b/c", "remove a/b/c"]));
  });

  test("a copy merges folders both ways, and keeps the modes of what exists", async () => {
    const from = await folderWith("project", { "src/a": "new", run: "#!/bin/sh" });
    await chmod(join(from, "run"), 0o755);
    await symlink("src/a", join(from, "link"));
    await writeFile(Buffer.concat([Buffer.from(`${from}/`), Buffer.of(0xff)]), "not UTF-8");
    await sh(
      "mkdir -p /srv/project/src; cd /srv/project; echo old >src/a; echo kept >src/b; chmod 600 src/a; chmod 1777 src",
    );
    await h.hearth(["cp", from, "box:/srv"]);
    expect(await sh("cd /srv/project; cat link src/b; stat -c %a src src/a run")).toBe("newkept\n1777\n600\n755");

    const back = await folderWith("back", { "project/src/a": "older", "project/local": "stays" });
    await h.hearth(["cp", "box:/srv/project", back]);
    expect(await run("sh", ["-c", "cat local src/a src/b \"$(printf '\\377')\""], { cwd: join(back, "project") })).toBe(
      "staysnewkept\nnot UTF-8",
    );
    expect(await readlink(join(back, "project/link"))).toBe("src/a");
  });

  test("a copy makes missing folders, takes several sources and patterns, and keeps holes", async () => {
    const from = await folderWith("several", { "a.txt": "a", "b.txt": "b", sparse: "" });
    await truncate(join(from, "sparse"), 8 * 2 ** 20);
    await vm().upload(join(from, "a.txt"), "/srv/not/yet/renamed");
    await h.hearth(["cp", ...["a.txt", "b.txt", "sparse"].map((name) => join(from, name)), "ada@box:inbox"]);
    expect(await sh("cat /srv/not/yet/renamed; stat -c ' %U %s %b' /home/ada/inbox/sparse")).toBe("a ada 8388608 0");
    const back = await folderWith("matched", { other: "" });
    await h.hearth(["cp", "box:/home/ada/inbox/*.txt", "box:/home/ada/inbox/sparse", back]);
    expect(await readdir(back)).toEqual(["a.txt", "b.txt", "other", "sparse"]);
    expect(await stat(join(back, "sparse"))).toMatchObject({ size: 8 * 2 ** 20, blocks: 0 });
  });

  test("a copy keeps data between holes where it was, and does not send a huge hole", async () => {
    const from = await folderWith("holes", { file: "" });
    await run("sh", ["-c", "for at in 3 70001 900000; do echo $at | dd of=file bs=1 seek=$at 2>&1; done"], {
      cwd: from,
    });
    await vm().upload(join(from, "file"), "/srv/holes");
    expect(await sh("du -k /srv/holes; truncate -s 100G /srv/huge")).toMatch(/^\d\d?\s/);
    await vm().download("/srv/holes", join(from, "back"));
    await vm().download("/srv/huge", from);
    expect((await readFile(join(from, "back"))).equals(await readFile(join(from, "file")))).toBe(true);
    expect(await stat(join(from, "huge"))).toMatchObject({ size: 100 * 2 ** 30, blocks: 0 });
  });

  test("a download never writes through a link that an earlier one made, nor replaces the file behind /dev/stdout", async () => {
    const to = await folderWith("linked", { victim: "safe\n", "into/other": "" });
    await sh(`mkdir -p /srv/a /srv/b; ln -s ${to}/victim /srv/a/report; echo guest >/srv/b/report`);
    await h.hearth(["cp", "box:/srv/a/.", "box:/srv/b/report", join(to, "into")]);
    expect(await run("cat", ["victim", "into/report"], { cwd: to })).toBe("safe\nguest\n");
    await h.beginInside([
      "sh",
      "-c",
      '"$@" >>"$0"',
      join(to, "victim"),
      ...HEARTH,
      "cp",
      "box:/srv/b/report",
      "/dev/stdout",
    ]).ended;
    expect(await readFile(join(to, "victim"), "utf8")).toBe("safe\nguest\n");
  });

  test("a copy goes on after a source that is missing, and names what its user may not look at", async () => {
    const from = await folderWith("partly", { last: "here" });
    const attempt = await h.attempt(["cp", join(from, "absent"), join(from, "last"), "box:/srv/partly"]);
    expect(attempt).toMatchObject({ status: 1, stderr: expect.stringContaining("absent does not exist") });
    expect(await sh("cat /srv/partly/last; chmod 744 /srv/partly")).toBe("here");
    await expect(vm().download("/srv/partly", join(from, "back"), { user: "ada" })).rejects.toMatchObject({
      code: "Incomplete",
    });
  });

  test("a copy skips what is not a file, copies the rest, and says so", async () => {
    await sh("mkdir /srv/mixed; cd /srv/mixed; mknod device c 1 3; echo z >z");
    await expect(vm().download("/srv/mixed", join(h.folder, "mixed"))).rejects.toMatchObject({
      code: "Incomplete",
      message: expect.stringContaining("device: not a regular file"),
    });
    expect(await readdir(join(h.folder, "mixed"))).toEqual(["z"]);
  });

  test("a copy that is cut leaves each file whole or as it was, and no debris", async () => {
    const from = await folderWith("cut", { big: "x".repeat(20_000_000) });
    const halfWay = () => {
      const abort = new AbortController();
      return { signal: abort.signal, onProgress: (bytes: number) => bytes > 2_000_000 && abort.abort() };
    };
    await sh("mkdir /srv/cut; echo old >/srv/cut/big; yes | head -c 20000000 >/srv/large");
    await expect(vm().upload(from, "/srv", halfWay())).rejects.toMatchObject({ name: "AbortError" });
    await until("the guest to clean up", async () => (await sh("ls -A /srv/cut; cat /srv/cut/big")) === "big\nold");
    await expect(vm().download("/srv/large", join(from, "big"), halfWay())).rejects.toMatchObject({
      name: "AbortError",
    });
    expect([await readdir(from), (await readFile(join(from, "big"), "utf8"))[0]]).toEqual([["big"], "x"]);
  });

  test("a forward takes a free port, serves many clients at once, and names a port that is closed", async () => {
    await sh("mkdir /srv/www; echo hello >/srv/www/index.html; httpd -p 127.0.0.1:8000 -h /srv/www");
    const errors: Error[] = [];
    const forward = await vm().forward(
      [
        { local: 0, guest: 8000 },
        { local: 0, guest: 9 },
      ],
      { onError: (error) => errors.push(error) },
    );
    const get = (index: number) => text(connect(forward.ports[index].local, "127.0.0.1").end("GET / HTTP/1.0\r\n\r\n"));
    for (const answer of await Promise.all(Array.from({ length: 50 }, () => get(0))))
      expect(answer).toMatch(/hello\n$/);
    await expect(get(1)).rejects.toMatchObject({ code: "ECONNRESET" });
    expect(errors).toMatchObject([{ code: "ECONNREFUSED", message: "nothing listens on the guest's port 9" }]);
    forward.close();
    await forward.ended;
  });
}
