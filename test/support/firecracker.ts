import { chmod, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** Like the real one it closes what it inherited, and starts the program in the jail. It confines nothing. */
const JAILER = `#!/usr/bin/env perl
syscall(436, 3, 0xffffffff, 0) == 0 or die "close_range: $!";
my %flag;
while ((my $name = shift) ne '--') { $flag{$name} = shift }
defined $flag{$_} or die "$_ is required\\n" for qw(--id --exec-file --uid --gid);
chdir "$flag{'--chroot-base-dir'}/firecracker/$flag{'--id'}/root" or die "chdir: $!";
exec $flag{'--exec-file'}, '--id', $flag{'--id'}, @ARGV;
`;

/** Bundles a TypeScript file of the tests into one that Node runs by itself. */
export async function bundle(entry: URL, outfile: string, format: "esm" | "cjs"): Promise<void> {
  // CommonJS dependencies call require() for Node's own modules.
  const require = 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);';
  const banner = { js: `#!${process.execPath}\n${format === "esm" ? require : ""}` };
  await build({ entryPoints: [fileURLToPath(entry)], outfile, bundle: true, platform: "node", format, banner });
  await chmod(outfile, 0o755);
}

/** Puts stand-ins for `firecracker` and `jailer` into the folder `bin`. */
export async function installStandIn(bin: string): Promise<void> {
  await bundle(new URL("firecracker-stand-in.ts", import.meta.url), join(bin, "firecracker"), "cjs");
  await writeFile(join(bin, "jailer"), JAILER, { mode: 0o755 });
}
