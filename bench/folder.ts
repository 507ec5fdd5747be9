// A build in a shared folder, and the same build on the guest's own disk.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setupDebianImage } from "../src/cache/setup.ts";
import { cacheFolder } from "../src/system/home.ts";
import { clientOf } from "../test/support/client.ts";
import type { Installation } from "../test/support/installation.ts";
import { interleave, type Result, ratio, timed } from "./ratio.ts";

const ROUNDS = 3;
const SOURCES = 12;
const HEADERS = 100;

/** Each source includes every header, so the build opens many small files, as real ones do. */
async function writeProject(folder: string): Promise<void> {
  await mkdir(join(folder, "include"), { recursive: true });
  const numbers = (count: number) => Array.from({ length: count }, (_, index) => index);
  for (const n of numbers(HEADERS))
    await writeFile(join(folder, `include/h${n}.h`), `static inline int h${n}(int x) { return x + ${n}; }\n`);
  const includes = numbers(HEADERS).map((n) => `#include "h${n}.h"\n`);
  for (const n of numbers(SOURCES))
    await writeFile(join(folder, `s${n}.c`), `${includes.join("")}int s${n}(void) { return h${n}(1); }\n`);
  await writeFile(join(folder, "main.c"), "int main(void) { return 0; }\n");
  const rules = ["CFLAGS = -Iinclude -MMD", "main: $(patsubst %.c,%.o,$(wildcard *.c))", "-include *.d", ""];
  await writeFile(join(folder, "Makefile"), rules.join("\n"));
}

export async function benchFolder(h: Installation): Promise<Result[]> {
  const project = join(h.folder, "project");
  await writeProject(project);
  const image = await setupDebianImage(cacheFolder(), console.error, ["gcc", "libc6-dev", "make"]);
  await h.hearth(["run", "builder", "--image", image, "--memory", "1Gi", "--mount", `${project}:/shared`]);
  const vm = await (await clientOf(h)).get("builder");
  async function sh(line: string): Promise<void> {
    const { exitCode, stderr } = await vm.exec(["sh", "-ec", line]);
    if (exitCode !== 0) throw new Error(stderr);
  }
  await sh("cp -r /shared /own; systemctl is-system-running --wait");

  const build = (folder: string) => async () => {
    await sh(`cd ${folder}; rm -f main *.o *.d`);
    return {
      [`build in ${folder}`]: await timed(() => sh(`make -s -C ${folder}`)),
      [`nothing to do in ${folder}`]: await timed(() => sh(`make -s -C ${folder}`)),
    };
  };
  const sides = await interleave("folder", ROUNDS, { shared: build("/shared"), own: build("/own") });
  return [
    ratio(
      "A build in a shared folder, over the guest's own disk",
      2,
      sides["build in /shared"],
      sides["build in /own"],
    ),
    ratio("A build with nothing to do, likewise", 3, sides["nothing to do in /shared"], sides["nothing to do in /own"]),
  ];
}
