import { expect, test } from "vitest";
import { collisionsIn, following, inOtherMode, newDraft, resultOf, settled, withAnswer } from "./draft.ts";
import { allowList, flag, labels, name, number, ports, verbatim } from "./formats.ts";
import { objectionsTo, textOf, withAnswers } from "./manifest.ts";
import { faultsIn, plainRefusals } from "./refusal.ts";
import { inConsoleWords } from "./wording.ts";

const FIELDS = [
  { path: "metadata.name", label: "Name", format: name, required: true },
  { path: "metadata.labels", label: "Labels", format: labels },
  { path: "memory", label: "Memory" },
  { path: "cpus", label: "CPUs", format: number },
  { path: "display", label: "Display", format: flag },
  { path: "ports", label: "Ports", format: ports },
  { path: "allow", label: "May reach", format: allowList },
  { path: "userData", label: "User data", format: verbatim },
  { path: "user.name", label: "User", holdsParent: true, expects: "lower-case letters" },
  { path: "hard[requests.storage]", label: "Storage" },
  { path: "cidr", label: "Range" },
  { path: "bridge", label: "Bridge" },
];
const fieldAt = (path: string) => FIELDS.find((field) => field.path === path);
const vm = (spec: object) => ({ kind: "VirtualMachine", metadata: { name: "web" }, spec });

test("answers become fields, and what can't be read stays text for the server to refuse", () => {
  const answers = {
    "metadata.labels": "team=a, tier",
    memory: " 1Gi ",
    cpus: "two",
    display: "true",
    ports: "0.0.0.0:5353:53/udp 80",
    userData: " #!\n",
    "hard[requests.storage]": "1Ti",
  };
  expect(withAnswers(vm({}), FIELDS, answers)).toEqual({
    kind: "VirtualMachine",
    metadata: { name: "web", labels: { team: "a", tier: "" } },
    spec: {
      memory: "1Gi",
      cpus: "two",
      display: true,
      userData: " #!\n",
      hard: { "requests.storage": "1Ti" },
      ports: [{ address: "0.0.0.0", host: 5353, guest: 53, protocol: "UDP" }, { guest: 80 }],
    },
  });
});

test("a blank answer removes its field, and fields with no answer stay as they are", () => {
  const kept = { allow: [{ to: "a.example", ports: [1, 2] }], onDrain: "Stop" };
  const before = vm({ ...kept, memory: "1Gi", user: { name: "dev", uid: 1000 } });
  expect(withAnswers(before, FIELDS, { memory: " ", "user.name": "", "hard[requests.storage]": "" })).toEqual(vm(kept));
});

test("ports are shown as they would be typed", () => {
  const text = "80 8080:80 0.0.0.0::22 10.0.0.1:5353:53/udp";
  expect(textOf(fieldAt("ports"), withAnswers(vm({}), FIELDS, { ports: text }))).toBe(text);
});

test("the browser itself objects to what it can't read", () => {
  expect(objectionsTo(FIELDS, { "metadata.name": "", ports: "80 x", allow: "a.example:443" })).toEqual({
    "metadata.name": "Name is needed",
    ports: expect.stringMatching(/^Ports can't hold "x"; write each as/),
  });
});

test("a draft goes between the form and YAML, unless that would lose something", () => {
  const asYaml = inOtherMode(withAnswer(newDraft(vm({ onDrain: "Stop" })), fieldAt("memory"), "2Gi"), FIELDS);
  expect(resultOf(inOtherMode(asYaml, FIELDS), FIELDS)).toEqual(vm({ onDrain: "Stop", memory: "2Gi" }));
  const refusalOf = (text: string) => inOtherMode({ ...asYaml, text }, FIELDS).message;
  expect(refusalOf("a: [")).toMatch(/^the YAML can't be read: [^\n]+$/);
  expect(refusalOf("")).toMatch("one object");
  expect(refusalOf("{kind: Pool, metadata: {}}")).toMatch("kind: VirtualMachine");
  expect(refusalOf("{kind: VirtualMachine, metadata: {}, spec: {ports: 80}}")).toMatch("value of Ports");
});

test("a form follows others' changes, until they change the same field", () => {
  const draft = withAnswer(newDraft(vm({ cpus: 1, memory: "1Gi" })), fieldAt("memory"), "2Gi");
  expect(resultOf(following(draft, FIELDS, vm({ cpus: 4, memory: "1Gi" })), FIELDS).spec).toEqual({
    cpus: 4,
    memory: "2Gi",
  });
  const latest = vm({ cpus: 4, memory: "3Gi" });
  expect(collisionsIn(following(draft, FIELDS, latest), FIELDS, latest)).toHaveLength(1);
  for (const [winner, memory] of Object.entries({ mine: "2Gi", theirs: "3Gi" })) {
    const after = settled(draft, FIELDS, latest, winner);
    expect(resultOf(after, FIELDS).spec).toEqual({ cpus: 4, memory });
    expect(collisionsIn(after, FIELDS, latest)).toEqual([]);
  }
});

const invalid = (causes: string) => `VirtualMachine.hearth.internal "web" is invalid: ${causes}`;

test.each([
  [
    '[spec.cpus: Invalid value: "string": spec.cpus in body must be of type integer: "string", <nil>: Invalid value: null: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation]',
    { cpus: "CPUs must be a whole number" },
  ],
  ['spec.memory: Invalid value: "": must be a size with a unit', { memory: "Memory must be a size with a unit" }],
  ['<nil>: Invalid value: "object": metadata.name is the hostname', { "metadata.name": "Name is the hostname" }],
  [
    `[spec.ports[0].host: Invalid value: 99999: spec.ports[0].host in body should be less than or equal to 65535, spec.user.name: Invalid value: "A: b": spec.user.name in body should match '^[a-z_]*$']`,
    { ports: "Ports, entry 1: its host must be at most 65535", "user.name": "User must be lower-case letters" },
  ],
  [
    `metadata.labels: Invalid value: "<i>": must be alphanumeric (e.g. 'MyValue', regex used for validation is '([a-z])?')`,
    { "metadata.labels": "Labels must be alphanumeric" },
  ],
  [
    "spec.userData: Invalid value: can't be set together with spec.memory",
    { userData: 'User data can\'t be set together with "Memory"' },
  ],
])("a refusal is put beside its field, in the form's words: %#", (causes, byField) => {
  expect(faultsIn(invalid(causes), FIELDS)).toEqual({ byField, others: [] });
});

test("a refusal of no one field names the fields by their labels, and in YAML by their paths", () => {
  const message = invalid('spec: Invalid value: "object": needs exactly one of cidr and bridge');
  expect(faultsIn(message, FIELDS).others).toEqual(['it needs exactly one of "Range" and "Bridge"']);
  expect(plainRefusals(message)).toEqual(["spec needs exactly one of cidr and bridge"]);
  expect(faultsIn("the server is away", FIELDS)).toEqual({ byField: {}, others: ["the server is away"] });
});

test("messages name buttons and labels, and not commands", () => {
  const denied = `volumes.hearth.internal "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no`;
  expect(inConsoleWords(denied, FIELDS)).toBe("no");
  expect(inConsoleWords('cpus changed; run "hearth restart web" to apply', FIELDS)).toBe(
    "cpus changed; press Restart to apply",
  );
  expect(inConsoleWords("choose another in spec.ports, or spec.other", FIELDS)).toBe(
    'choose another in "Ports", or spec.other',
  );
});
