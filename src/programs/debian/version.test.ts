import { expect, test } from "vitest";
import { compareVersions } from "./version.ts";

test("versions sort as dpkg sorts them", () => {
  const ascending = [
    "1.0~~",
    "1.0~rc1",
    "1.0",
    "1.0-1~bpo1",
    "1.0-1",
    "1.0-1+deb13u2",
    "1.0-1+deb13u10",
    "1.0a",
    "1.0+ds",
    "1.0.1",
    "1.10",
    "1:0.1",
  ];
  expect(ascending.toReversed().sort(compareVersions)).toEqual(ascending);
  expect(compareVersions("0:1.01", "1.1")).toBe(0);
});
