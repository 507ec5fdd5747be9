import { expect, test } from "vitest";
import type { Archive, Package } from "./archive.ts";
import { withDependencies } from "./dependencies.ts";

const PACKAGES: Record<string, Partial<Package>> = {
  app: { requires: [["first", "second"], ["library"]] },
  library: { requires: [["second"], ["app"]] },
  chooser: { requires: [["virtual", "first", "second"]] },
  script: { requires: [["awk"]] },
  mawk: { provides: ["awk"] },
  first: {},
  second: {},
};

const archive: Archive = {
  dates: {},
  mirrors: {},
  find: (name) => PACKAGES[name] && ({ name, requires: [], provides: [], ...PACKAGES[name] } as Package),
};

const closure = (...names: string[]): string[] => withDependencies(archive, names).map(({ name }) => name);

test("a choice that another package settles brings nothing more, and a cycle ends", () => {
  expect(closure("app")).toEqual(["app", "library", "second"]);
});

test("an open choice takes its first real package", () => {
  expect(closure("chooser")).toEqual(["chooser", "first"]);
});

test("a virtual package needs a provider to be named", () => {
  expect(closure("script", "mawk")).toEqual(["mawk", "script"]);
  expect(() => closure("script")).toThrow(/script needs awk.*add one that provides it/);
  expect(() => closure("absent")).toThrow("has no package absent");
});
