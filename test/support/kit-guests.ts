// Guests on the boot kit under plain QEMU, from the starter or from a container image.
import { once } from "node:events";
import { mkdtemp } from "node:fs/promises";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { importOciImage } from "../../src/image/oci/import.ts";
import { removeTree } from "../../src/system/files.ts";
import { type TestImage, writeLayout } from "./oci-images.ts";
import { bootGuest, createGuestDisks, type Guest, type GuestDisks, realKit } from "./test-host-guest.ts";
import { resultOf } from "./test-host-qemu.ts";

export interface KitGuest extends Guest {
  /** Resolves to a shell line's output, and rejects unless it exits with 0. */
  sh(line: string): Promise<string>;
  monitor(commands: string[]): Promise<void>;
  pressPowerButton(): Promise<void>;
}

export interface KitGuests {
  /** Without an image, the starter. */
  disks(image?: TestImage): Promise<GuestDisks>;
  /** Resolves once SSH listens. */
  boot(disks: GuestDisks, extra?: string[], machine?: "microvm" | "q35"): Promise<KitGuest>;
}

/** Everything made through the result is removed after the calling file's tests. */
export function kitGuests(): KitGuests {
  const cleanUps: (() => Promise<void>)[] = [];
  let kit: Promise<string> | undefined;
  const theKit = () => (kit ??= realKit());
  afterAll(async () => {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  });

  async function imported(image: TestImage): Promise<string> {
    const work = await mkdtemp(join(tmpdir(), "hearth-image-"));
    cleanUps.push(() => removeTree(work));
    const oci = await writeLayout(join(work, "source"), { image });
    const target = join(work, "root.img");
    await importOciImage({ oci }, { work, target, progress() {}, signal: new AbortController().signal });
    return target;
  }

  return {
    async disks(image) {
      const base = image ? await imported(image) : join(await theKit(), "starter.img");
      const disks = await createGuestDisks("demo", base, "8G");
      cleanUps.push(() => removeTree(disks.folder));
      return disks;
    },
    async boot(disks, more = [], machine = "microvm") {
      const socket = join(disks.folder, "monitor");
      const extra = ["-no-reboot", "-monitor", `unix:${socket},server=on,wait=off`, ...more];
      const guest = await bootGuest(await theKit(), disks, { machine, memoryMiB: 128, extra });
      cleanUps.push(guest.kill);
      async function monitor(commands: string[]): Promise<void> {
        const connection = connect(socket).resume();
        connection.end(`${commands.join("\n")}\n`);
        await once(connection, "close");
      }
      return {
        ...guest,
        monitor,
        async sh(line) {
          const { exitCode, stdout, stderr } = await resultOf(guest.ssh(line, ["-n"]));
          if (exitCode !== 0) throw new Error(`"${line}" exited with ${exitCode}: ${stderr}\n${guest.output()}`);
          return stdout.trim();
        },
        async pressPowerButton() {
          await monitor(["system_powerdown"]);
          await guest.exited;
        },
      };
    },
  };
}
