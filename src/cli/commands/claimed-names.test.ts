import { expect, test } from "vitest";
import { vmNamesIn } from "./claimed-names.ts";

test.each([
  ["get vm a b -o yaml", ["a", "b"]],
  ["-n team delete virtualmachines a", ["a"]],
  ["wait vm/a volume/b --for condition=Ready", ["a"]],
  ["label vm a team=x", ["a"]],
  ["get vm -l a", []],
  ["get volume vm", []],
  ["--context other delete vm a", []],
])("in %j, the VMs' names are %j", (line, names) => {
  expect(vmNamesIn(line.split(" ")).map(({ name }) => name)).toEqual(names);
});
