// A container image with systemd and its own sshd, on the boot kit.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { VirtualMachines } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { isRoot } from "../../src/system/home.ts";
import { run } from "../../src/system/run.ts";
import { writeLayout } from "../support/oci-images.ts";
import { sharedInstallation } from "../support/suite.ts";
import { systemdRoot } from "../support/systemd-root.ts";
import { sshOptions } from "../support/test-host-qemu.ts";

describe.runIf(isRoot())("an image with systemd and sshd", () => {
  const h = sharedInstallation();
  const key = () => join(h.folder, "key");

  /** Runs a line with OpenSSH alone, trusting only the host key in the VM's status. */
  async function overSsh(vm: string, line: string): Promise<string> {
    const { status } = await h.until(VirtualMachines, vm, isReady);
    const knownHosts = join(h.folder, "known-hosts");
    await writeFile(knownHosts, `guest ${status.sshHostKeys[0]}\n`);
    const { stdout, stderr } = await h.beginInside([
      "ssh",
      "-n",
      ...sshOptions(status.ports[0].host, key(), knownHosts),
      "127.0.0.1",
      line,
    ]).ended;
    return (stdout || stderr).trim();
  }

  beforeAll(async () => {
    const tar = join(h.folder, "root.tar");
    await run("tar", ["-c", "-f", tar, "-C", await systemdRoot(["systemd-sysv", "udev", "openssh-server"]), "."]);
    const layout = await writeLayout(join(h.folder, "layout"), { image: { layers: [await readFile(tar)] } });
    await h.hearth(["image", "import", "full", layout]);
    await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key()]);
    await h.hearth([
      "run",
      "web",
      "--image",
      "full",
      "--memory",
      "256Mi",
      "--ssh-key",
      `${key()}.pub`,
      "-p",
      "2222:22",
    ]);
  });

  test("is Ready only once systemd serves, and its own sshd has port 22 and the VM's host key", async () => {
    expect(await h.hearth(["exec", "web", "--", "systemctl", "is-active", "systemd-logind", "ssh"])).toBe(
      "active\nactive\n",
    );
    expect(await overSsh("web", "cat /proc/$PPID/comm")).toMatch(/^sshd/);
  });

  test("hearth ssh opens a session with logind, as any user, and passes on words, variables and the status", async () => {
    const line = 'loginctl show-session "$XDG_SESSION_ID" -p Name; echo "$XDG_RUNTIME_DIR $A $PWD"; exit 3';
    expect(await h.attempt(["ssh", "web", "-u", "tester", "-e", "A=a  b", "--", "sh", "-c", line])).toEqual({
      status: 3,
      stdout: "Name=tester\n/run/user/1500 a  b /home/tester\n",
      stderr: "",
    });
    expect(await h.hearth(["ssh", "web", "-t", "--", "sh", "-c", "echo on $(tty) >/dev/tty"])).toMatch(
      /^on \/dev\/pts\/\d/,
    );
  });

  test("an interrupt ends a session's command, though logind has moved it", async () => {
    const running = h.begin(["ssh", "web", "--", "sh", "-c", "sleep 608 & echo begun; wait"]);
    await expect.poll(() => running.output.stdout, { timeout: 120_000 }).toBe("begun\n");
    running.child.kill("SIGINT");
    await running.ended;
    await expect
      .poll(async () => (await h.attempt(["exec", "web", "--", "pgrep", "-f", "^sleep 608"])).status, {
        timeout: 60_000,
      })
      .toBe(1);
  });

  test("a fork's sshd has the fork's host key, and its journal is under its own boot id", async () => {
    await h.hearth(["snapshot", "web", "warm"]);
    await h.apply({
      kind: "VirtualMachine",
      metadata: { name: "copy" },
      spec: { fromSnapshot: "warm", ports: [{ guest: 22 }] },
    });
    expect(await overSsh("copy", "cat /etc/hostname")).toBe("copy");
    const logged = () => h.sh("copy", "logger in the fork; journalctl -b -o cat");
    await expect.poll(logged, { timeout: 120_000 }).toContain("in the fork");
  });

  test("it shuts down through systemd", async () => {
    await h.hearth(["kubectl", "patch", "vm", "web", "--type=merge", "-p", '{"spec":{"stopGraceSeconds":300}}']);
    await h.hearth(["stop", "web"]);
    expect(await h.hearth(["logs", "web"])).toContain("Power down");
  });
});
