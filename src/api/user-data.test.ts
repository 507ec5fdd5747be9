import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { plainUserData, userDataProblem } from "./user-data.ts";

const SCRIPT = "#!/bin/sh\necho héllo\n";
const CONFIG = "#cloud-config\nruncmd:\n  - echo hello\n";
const MULTIPART = `Content-Type: multipart/mixed;\n boundary="=a="\n\n--=a=\nContent-Type: text/cloud-config\n\n${CONFIG}\n--=a=--\n`;
const problem = (data: string | Buffer, boot: "kit" | "bios" = "bios") => userDataProblem(Buffer.from(data), boot);

test.each([SCRIPT, CONFIG, MULTIPART])("user data comes out the same however it was saved: %#", (text) => {
  const windows = `\ufeff\r\n${text.replaceAll("\n", "\r\n")}`;
  for (const saved of [
    text,
    text.replaceAll("\n", "\r"),
    `\n  ${text}`,
    windows,
    Buffer.from(windows, "utf16le"),
    gzipSync(windows),
  ]) {
    expect(plainUserData(Buffer.from(saved)).toString()).toBe(text);
    expect(problem(saved)).toBeUndefined();
  }
});

test("the bytes after a script's text are left alone", () => {
  const data = Buffer.concat([Buffer.from(SCRIPT), Buffer.of(0xff, 13, 10, 0)]);
  expect(plainUserData(data)).toEqual(data);
  expect([problem(data, "kit"), problem(data)]).toEqual([undefined, expect.stringMatching(/not UTF-8/)]);
});

test.each([
  "#cloud-config\n",
  "#cloud-config\n# nothing yet\n---\n",
  '#cloud-config\n{"runcmd": ["true"]}',
  "#cloud-config\na: 1\na: 2\nwrite_files:\n- content: !!binary aGk=\n",
  '#cloud-config\nruncmd:\n  - "echo a\nb"\n',
  "#cloud-config\nusers:\n  - groups: [\n  a,\n  b]\n",
  "#cloud-config-archive\n- type: text/cloud-config\n",
  "## template: jinja\n#cloud-config\n{% if true %}\nhostname: {{ v1.instance_id }}\n{% endif %}",
  "#include\nhttp://10.0.2.2/more",
  "#cloud-boothook\n#!/bin/sh\n",
  `From nobody Tue Apr  1 00:00:00 2025\n${MULTIPART}`,
])("cloud-init takes %j, and the boot kit does not", (text) => {
  expect(problem(text)).toBeUndefined();
  expect(problem(text, "kit")).toMatch(/must be a script/);
});

test("a script, or nothing, suits the boot kit", () => {
  expect([SCRIPT, gzipSync(SCRIPT), "", " \n"].map((data) => problem(data, "kit"))).toEqual(Array(4).fill(undefined));
});

test.each([
  ["password: secret\n", /make its first line/],
  ["# secret\n#cloud-config\n", /make its first line/],
  ["#!\necho secret", /no interpreter/],
  ["#cloud-config\na: 1\npassword: secret: x\n", /not valid YAML at line 3/],
  ["#cloud-config\nusers:\n\t- secret\n", /not valid YAML at line 3 \(tab as indent\)/],
  ["#cloud-config\npassword: *secret\n", /not valid YAML at line 2/],
  ["#cloud-config\n- secret\n", /must be a mapping/],
  [btoa(CONFIG), /is base64/],
  [MULTIPART.replace('"=a="', "secret"), /no part starts with its boundary/],
  [gzipSync(CONFIG).subarray(0, 20), /damaged gzip/],
  [gzipSync(Buffer.alloc(17 << 20, "#!"), { level: 1 }), /more than 16Mi/],
])("user data that can't take effect is named, and not quoted: %#", (data, expected) => {
  expect(problem(data)).toMatch(expected);
  expect(problem(data)).not.toContain("secret");
});
