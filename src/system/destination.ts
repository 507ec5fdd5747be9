// Where a file that a user named is really to be written.
import { readlink, realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { unlessMissing } from "./errors.ts";

/**
 * The path to rename a new file onto, so that a symbolic link stays one. Undefined for a device, pipe or socket,
 * and for one of this process's descriptors, whose file the shell may be appending to.
 */
export async function replaceablePath(path: string): Promise<string | undefined> {
  if (/^\/(dev\/std(out|err)|(dev|proc\/self)\/fd\/\d+)$/.test(resolve(path))) return undefined;
  const existing = await unlessMissing(stat(path));
  if (existing) return existing.isFile() || existing.isDirectory() ? realpath(path) : undefined;
  const folder = await unlessMissing(realpath(path.endsWith("/") ? path : dirname(path)));
  if (!folder) throw new Error(`there is no folder ${path.endsWith("/") ? path : dirname(path)}`);
  const link = await unlessMissing(readlink(path));
  return link === undefined ? resolve(path) : replaceablePath(resolve(folder, link));
}

export async function plainFilePath(path: string): Promise<string> {
  const target = await replaceablePath(path);
  if (target && !(await unlessMissing(stat(target)))?.isDirectory()) return target;
  throw new Error(`${path} is not a plain file; name one`);
}
