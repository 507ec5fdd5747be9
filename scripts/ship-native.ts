// Puts hearth-native into dist/ for `npm pack`. For any other install it is left to "hearth setup", which needs Debian.
import { cp } from "node:fs/promises";
import { setup } from "../src/cache/setup.ts";
import { cacheFolder } from "../src/system/folders.ts";
import { nativePath } from "../src/system/native.ts";

if (process.env.npm_command === "pack" || process.env.npm_command === "publish") {
  const { native } = await setup(cacheFolder(), console.error);
  await cp(native, nativePath("dist"));
}
