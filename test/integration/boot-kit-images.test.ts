import { once } from "node:events";
import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { scriptFor } from "../../src/client/ssh/command.ts";
import { download, upload } from "../../src/client/ssh/copy.ts";
import { type KitGuest, kitGuests } from "../support/kit-guests.ts";
import { ensureImageTools, hostPrograms, type LayerEntry } from "../support/oci-images.ts";
import type { GuestDisks } from "../support/test-host-guest.ts";

const guests = kitGuests();
const KIT_SH = "#!/.hearth/bin/busybox sh";
const BOX = "/.hearth/bin/busybox";
const script = (path: string, data: string): LayerEntry => ({ path, mode: 0o755, data });
let disks: GuestDisks;
let guest: KitGuest;

beforeAll(ensureImageTools);

/** The console's own shell greets and prompts whenever it gets its turn, between any two other lines. */
const withoutShell = (output: string) =>
  output
    .replace(/BusyBox v.* built-in shell \(ash\)|Enter 'help' for a list of built-in commands\.|[~/] # /g, "")
    .replaceAll("\x1b[6n", "");

describe("an image with no init, shell or /etc", () => {
  beforeAll(async () => {
    disks = await guests.disks({
      layers: [
        [
          script("app/bin/hello", `${KIT_SH}\necho "hello from $(id -u):$(id -g) in $PWD, $*"; exit 3\n`),
          { path: "run/app/made", data: "", uid: 1234 },
        ],
      ],
      config: { Entrypoint: ["hello"], Cmd: ["image"], Env: ["PATH=/app/bin"], User: "1234", WorkingDir: "/new/work" },
    });
    disks.settings.entrypoint = {};
    disks.settings.userData = Buffer.from("#!/usr/bin/python3 -u\nprint(1)\n");
    guest = await guests.boot(disks);
  });

  it("runs its entrypoint as a user with no account, and gives its status", async () => {
    await guest.shows("hearth: the entrypoint exited with status 3");
    expect(withoutShell(guest.output())).toMatch(
      /hello from 1234:0 in \/new\/work, image\s+hearth: the entrypoint exited with status 3/,
    );
  });

  it("has what the image brought in /run, and lets its user listen on any port", async () => {
    expect(await guest.sh("stat -c %u /run/app/made; cat /proc/sys/net/ipv4/ip_unprivileged_port_start")).toBe(
      "1234\n0",
    );
  });

  it("names the interpreter that its user data lacks", () => {
    expect(guest.output()).toContain("user data was not run: this image has no /usr/bin/python3");
  });

  it("runs commands over SSH from the image's PATH", async () => {
    expect(await guest.sh(`(${scriptFor(["hello", "a  b"])}); echo $? $PATH`)).toBe(
      "hello from 0:0 in /root, a  b\n3 /app/bin",
    );
  });

  it("grew its root to the disk, which stays sparse", async () => {
    expect(Number(await guest.sh("echo $(($(stat -f -c '%b * %S' /)))"))).toBeGreaterThan(7.5 * 2 ** 30);
    expect((await stat(disks.root)).blocks * 512).toBeLessThan(8 * 2 ** 20);
  });

  it("copies folders and files in and out", async () => {
    const shell = async (line: string) => {
      const child = guest.ssh(line);
      const { stdin, stdout, stderr } = child;
      return { stdin, stdout, stderr, exited: once(child, "exit").then(([code]) => code) };
    };
    const sent = join(disks.folder, "sent");
    await mkdir(sent);
    await writeFile(join(sent, "a b"), "content");
    await upload(shell, sent, "/tmp", {});
    await download(shell, "/tmp/sent/a b", join(disks.folder, "back"), {});
    expect(await readFile(join(disks.folder, "back"), "utf8")).toBe("content");
  });

  it("takes a command in place of the image's, says when there is none such, and powers off", async () => {
    await guest.pressPowerButton();
    disks.settings.entrypoint = { command: ["ls"], powerOffOnExit: true };
    guest = await guests.boot(disks);
    await guest.exited;
    expect(withoutShell(guest.output())).toMatch(
      /there is no ls on its PATH, \/app\/bin\s+(hearth: poweroff\s+)?hearth: the entrypoint exited with status 127/,
    );
    expect(guest.output()).toContain("Power down");
  });
});

describe("an image like Debian's, through four boots", () => {
  const words = ["", " a  b ", "$(touch /evaluated) `x` * $HOME", "two\nlines\n", "'\"\\", "-x", "héĀāĂăĄąĆćĈ😀"];
  const server = `#!/bin/bash
printf '%s\\0' "$@" >args; cat /proc/$$/environ >environ
trap 'sleep 1; echo flushed >farewell; exit 5' INT
echo "serving as $(${BOX} id) after $(${BOX} cat /runs)" >/dev/stdout
while :; do sleep 1 & wait; done
`;
  const list = async (file: string) =>
    Buffer.from(await guest.sh(`${BOX} base64 /srv/${file}`), "base64")
      .toString()
      .split("\0")
      .slice(0, -1);

  beforeAll(async () => {
    const programs = {
      "bin/bash": "/bin/bash",
      "bin/sh": "/bin/dash",
      "bin/cat": "/bin/cat",
      "bin/sleep": "/bin/sleep",
    };
    disks = await guests.disks({
      layers: [
        await hostPrograms(programs),
        [
          { path: "etc/passwd", data: "root:x:0:0::/root:/bin/bash\napp:x:1000:1001::/home/app:/bin/false" },
          { path: "etc/group", data: "root:x:0:\napp:x:1001:\nextra:x:2000:app\n" },
          { path: "etc/profile", data: "PATH=/bin\n" },
          { path: "root", type: "folder", mode: 0o775 },
          { path: "srv", type: "folder", uid: 1000 },
          script("opt/bin/httpd", server),
        ],
      ],
      config: {
        Entrypoint: ["httpd", "first"],
        Cmd: ["dropped"],
        User: "app",
        WorkingDir: "/srv",
        StopSignal: "SIGINT",
        Env: ["PATH=/opt/bin:/bin", "FROM=image", "KEPT=a 'b'\n$c", "node.name=x", "LD_LIBRARY_PATH=/opt/lib"],
      },
    });
    disks.settings.entrypoint = { args: words, env: [{ name: "FROM", value: "the = settings" }] };
    disks.settings.userData = Buffer.from(
      '\uFEFF#!/bin/bash\r\necho "waiting as $UID with $FROM"\r\nuntil [ -e /go ]; do sleep 0.1; done\r\necho once >>/runs\r\nexit 4\r\n',
    );
    guest = await guests.boot(disks);
  });

  it("answers SSH while its user data runs, and starts the entrypoint after that", async () => {
    await guest.shows("waiting as 0 with image");
    expect(await guest.sh("[ ! -e /srv/args ] && : >/go; echo $?")).toBe("0");
    await guest.shows("after once");
    expect(withoutShell(guest.output())).toMatch(
      /user data exited with status 4\s+serving as uid=1000\(app\) gid=1001\(app\) groups=.*2000\(extra\)/,
    );
  });

  it("passes words and variables byte for byte, and nothing else", async () => {
    expect(await list("args")).toEqual(["first", ...words]);
    expect((await list("environ")).sort()).toEqual([
      "FROM=the = settings",
      "HOME=/home/app",
      "HOSTNAME=demo",
      "KEPT=a 'b'\n$c",
      "LD_LIBRARY_PATH=/opt/lib",
      "PATH=/opt/bin:/bin",
      "node.name=x",
    ]);
  });

  it("gives the image's Env to commands, logins and the console", async () => {
    expect(await guest.sh('echo "$BASH $HOME $PATH $KEPT"')).toBe("/bin/bash /root /opt/bin:/bin a 'b'\n$c");
    const login = guest.ssh("", ["-tt"]);
    login.stdin.write('[ "$PATH" = /opt/bin:/bin ] && [ -t 0 ] && exit 7; exit 1\n');
    expect((await once(login, "exit"))[0]).toBe(7);
    guest.type('echo "console has $PATH"\n');
    await guest.shows("console has /opt/bin:/bin");
  });

  it("lets the entrypoint finish on its own stop signal, and runs it again without the user data", async () => {
    await guest.pressPowerButton();
    expect(guest.output()).toContain("the entrypoint exited with status 5");

    const stubborn = 'trap "" INT TERM HUP; echo "again with $# words"; while :; do sleep 1; done';
    disks.settings.entrypoint = { command: ["sh", "-c", stubborn] };
    disks.settings.stopGraceSeconds = 2;
    guest = await guests.boot(disks);
    await guest.shows("again with 0 words");
    expect(await guest.sh("cat /runs /srv/farewell")).toBe("once\nflushed");
    expect(guest.output()).not.toContain("user data");
  });

  it("kills an entrypoint that outstays the grace", async () => {
    await guest.pressPowerButton();
    expect(guest.output()).toMatch(/did not stop in time.*exited with status 137.*Power down/s);
  });

  it("runs user data for a new instance, and does not repeat one that a power cut ended", async () => {
    Object.assign(disks.settings, { instanceID: "i-00000002", entrypoint: undefined });
    disks.settings.userData = Buffer.from("#!/bin/sh\necho half way\nsleep 1000\n");
    guest = await guests.boot(disks);
    await guest.shows("half way");
    await guest.kill();
    guest = await guests.boot(disks);
    await guest.shows("user data was cut short on an earlier boot");
    expect(guest.output()).not.toContain("half way");
  });
});

it("does not hand over to an init like Alpine's, which has nothing to run", async () => {
  disks = await guests.disks({
    layers: [
      [
        { path: "bin/busybox", type: "symlink", target: BOX },
        { path: "sbin/init", type: "symlink", target: "/bin/busybox" },
        { path: "etc/inittab", data: "::sysinit:/sbin/openrc sysinit\n" },
      ],
    ],
  });
  disks.settings.userData = Buffer.from("#cloud-config\n");
  guest = await guests.boot(disks);
  expect(await guest.sh("cat /proc/1/cmdline")).toBe("/init\0");
  await guest.shows("user data was not run: this image has no cloud-init");
});

it("runs an init like s6-overlay's as process 1, and passes its stop signal and status on", async () => {
  const init = `${KIT_SH}\ntrap 'exit 5' TERM\nread own _ </proc/self/stat\necho "init is $$ and $own, with $*"\nwhile :; do sleep 1 & wait; done\n`;
  disks = await guests.disks({
    layers: [
      [script("init", init), script("wrapper", `${KIT_SH}\nexec /init "$@"\n`), { path: "package/admin/s6-overlay/x" }],
    ],
    config: { Entrypoint: ["/wrapper"], Cmd: ["words"] },
  });
  disks.settings.entrypoint = {};
  guest = await guests.boot(disks);
  await guest.shows("init is 1 and 1, with words");
  await guest.pressPowerButton();
  expect(guest.output()).toContain("the entrypoint exited with status 5");
});

it("gives a program that is busy at the power button its stop signal, and no other", async () => {
  disks = await guests.disks();
  disks.settings.entrypoint = { command: ["sh", "-c", "trap 'exit 6' TERM; echo spinning; while :; do :; done"] };
  guest = await guests.boot(disks);
  await guest.shows("spinning");
  await guest.pressPowerButton();
  expect(guest.output()).toContain("the entrypoint exited with status 6");
});

it("keeps its SSH when the image's init starts some other server on port 22, and runs user data beside that init", async () => {
  const init = `${KIT_SH}\nfor at in 0.0.0.0 [::]; do httpd -f -p $at:22; done\necho "init $$ tried"\nexec sleep 1000\n`;
  disks = await guests.disks({ layers: [[script("sbin/init", init)]] });
  disks.settings.userData = Buffer.from("#!/bin/sh\necho beside");
  guest = await guests.boot(disks);
  await guest.shows("init 1 tried");
  await guest.shows("user data exited with status 0");
  expect(guest.output().match(/Address already in use/g)).toHaveLength(2);
  expect(await guest.sh("echo still here")).toBe("still here");
});
