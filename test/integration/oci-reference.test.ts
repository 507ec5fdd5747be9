import { expect, it } from "vitest";
import { parseOciSource } from "../../src/api/image-reference.ts";

const digest = `sha256:${"a".repeat(64)}`;

it.each([
  ["debian:12", "docker.io/library/debian:12"],
  ["docker://index.docker.io/debian", "docker.io/library/debian:latest"],
  ["user/app", "docker.io/user/app:latest"],
  ["localhost/app", "localhost/app:latest"],
  ["registry:2", "docker.io/library/registry:2"],
  [`Host:5000/a/b:1@${digest}`, `host:5000/a/b@${digest}`],
  ["[::1]:5000/a__b.c--d:V1_2", "[::1]:5000/a__b.c--d:V1_2"],
])("reads %s as %s", (text, reference) => {
  expect(parseOciSource(text)).toMatchObject({ kind: "registry", reference });
});

it.each([
  ["/a:b", { kind: "path", path: "/a:b" }],
  ["oci:/a b", { kind: "oci", path: "/a b" }],
  ["oci-archive:/a:1", { kind: "oci-archive", path: "/a", tag: "1" }],
  ["docker-archive:/a:app:1", { kind: "docker-archive", path: "/a", tag: "app:1" }],
])("reads %s as a file", (text, source) => {
  expect(parseOciSource(text)).toEqual(source);
});

it.each([
  ["", "lower-case"],
  ["Debian", "lower-case"],
  ["--help", "lower-case"],
  ["debian:", "a tag is"],
  ["debian@sha256:abc", "a digest is"],
  ["./app.tar", "must be absolute"],
  ["oci:app", "must be absolute"],
  ["https://r.example/app", "leave out the scheme"],
  ["me:hunter2@r.example/app", /^an image's name can't hold a login(?!.*hunter2)/],
])("refuses %j", (text, cause) => {
  expect(() => parseOciSource(text)).toThrow(cause);
});
