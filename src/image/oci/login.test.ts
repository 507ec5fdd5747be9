import { expect, it } from "vitest";
import { parseOciSource, type RegistrySource } from "../../api/image-reference.ts";
import { loginFor } from "./login.ts";

function keyChosen(image: string, keys: string[]): string | undefined {
  const auths = Object.fromEntries(keys.map((key) => [key, { username: "user", password: key }]));
  const login = loginFor(parseOciSource(image) as RegistrySource, Buffer.from(JSON.stringify({ auths })));
  return login && atob(login.auth).replace("user:", "");
}

it.each([
  ["debian", ["https://index.docker.io/v1/"], "https://index.docker.io/v1/"],
  ["r.example/team/app", ["r.example", "r.example/team", "r.example/other"], "r.example/team"],
  ["eu.r.example/app", ["*.r.example"], "*.r.example"],
  ["eu.r.example/app", ["*.r.example", "eu.r.example"], "eu.r.example"],
  ["r.example/teams/app", ["r.example/team"], undefined],
  ["r.example:5000/app", ["r.example"], undefined],
  ["r.example.other.example/app", ["r.example", "*.example", "r.*"], undefined],
  ["r-example.example/app", ["r.example.example"], undefined],
])("for %s among %j picks %s", (image, keys, chosen) => {
  expect(keyChosen(image, keys)).toBe(chosen);
});

it.each(['{"auths": hunter2', '{"hunter2": 1}', '{"auths": {"docker.io": {"auth": "hunter2"}}}'])(
  "refuses %s without quoting it",
  (config) => {
    const attempt = () => loginFor(parseOciSource("debian") as RegistrySource, Buffer.from(config));
    expect(attempt).toThrow(/^the pull secret(?!.*hunter2)/);
  },
);
