import { expect, test } from "vitest";
import { GuestError } from "../../client/index.ts";
import { expandWildcards } from "./wildcards.ts";

const FOLDERS = {
  ".": ["a.log", ".hidden.log"],
  "/": ["g"],
  "/g/": ["a.log", "b.log", "c.log", "one", "two", "[id].js", "i.js"],
  "/g/one/": ["x.log"],
  "/g/two/": ["y.log"],
};
const vm = { readdir: async (path) => FOLDERS[path] ?? Promise.reject(new GuestError("ENOTDIR", path)) };

test.each([
  ["*.log", ["a.log"]],
  [".*", [".hidden.log"]],
  ["/?/[ab].log", ["/g/a.log", "/g/b.log"]],
  ["/g/[!a-b].log", ["/g/c.log"]],
  ["/g/*/x.log", ["/g/one/x.log"]],
  ["/g/*/", ["/g/one/", "/g/two/"]],
  ["/g/[id].js", ["/g/[id].js"]],
  ["/g/*.none", ["/g/*.none"]],
])("%s stands for %j", async (path, matches) => {
  expect(await expandWildcards(vm, path, undefined)).toEqual(matches);
});
