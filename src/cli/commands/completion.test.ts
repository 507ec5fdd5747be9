import { Option } from "commander";
import { expect, test, vi } from "vitest";
import { splitLine } from "../completion/line.ts";
import { planCompletion } from "../completion/plan.ts";
import { buildProgram } from "../program.ts";
import { withCompletion } from "./completion.ts";

const program = withCompletion(buildProgram([]));

/** What is offered, with a kind's name standing for those of its objects. */
function offered(line: string, from = program): string[] {
  const { candidates = [], names = [], files, typed } = planCompletion(from, splitLine(line));
  return [
    ...candidates.map(({ word }) => word).filter((word) => word.startsWith(typed)),
    ...names.map(({ kind, before = "", after = "" }) => before + kind.kind + after),
    ...(files ? ["FILES"] : []),
  ];
}

test.each<[string, string[]]>([
  ["hearth sn", ["snapshot"]],
  ["hearth __", []],
  ["hearth -n run host dr", ["drain"]],
  ["hearth help host dr", ["drain"]],
  ["hearth nonsense ", []],
  ["hearth completion ", ["bash", "zsh", "fish"]],
  ["hearth run a --e", ["--entrypoint", "--egress", "--env"]],
  ["hearth run a --kube", ["--kubeconfig"]],
  ["hearth run a --vmm ", ["qemu", "firecracker"]],
  ["hearth run a --egress=n", ["none"]],
  ["hearth run ", []],
  ["hearth run a --cpus ", []],
  ["hearth run a --image ", ["MachineImage", "FILES"]],
  ["hearth run a -v ", ["Volume"]],
  ["hearth run a --network=", ["Network"]],
  ["hearth run a --ssh-key ", ["FILES"]],
  ["hearth ssh --timeout 5 -t ", ["VirtualMachine"]],
  ["hearth ssh a ", []],
  ["hearth ssh a -- ls --t", []],
  ["hearth snapshot a ", []],
  ["hearth fork ", ["VirtualMachine", "snapshot/Snapshot"]],
  ["hearth logs -f ", ["VirtualMachine", "process/HostProcess"]],
  ["hearth cp a ", ["VirtualMachine:", "FILES"]],
  ["hearth export a ", ["FILES"]],
  ["hearth migrate a --to ", ["Host"]],
  ["hearth host drain ", ["Host"]],
  ["hearth host join t --name ", []],
  ["hearth cluster kubeconfig ", ["Cluster"]],
  ["hearth user kubeconfig ", []],
  ["hearth image import ", []],
  ["hearth image import a ", ["vm/VirtualMachine", "volume/Volume", "FILES"]],
])("%j", (line, expected) => {
  expect(offered(line)).toEqual(expected);
});

test("a new command is completed from its definition alone", () => {
  const larger = buildProgram([]);
  larger.command("bundle <name> <file>").addOption(new Option("--mode <mode>").choices(["soft", "hard"]));
  const lines = ["hearth bun", "hearth bundle ", "hearth bundle a ", "hearth bundle --mode h"];
  expect(lines.map((line) => offered(line, larger))).toEqual([["bundle"], ["VirtualMachine"], ["FILES"], ["hard"]]);
});

test.each(["-n team ssh", "ssh -nteam", "ssh --namespace=team", "-n a ssh --namespace 'team'"])(
  "the namespace is read from %j",
  (words) => {
    expect(planCompletion(program, splitLine(`hearth ${words} `)).globals).toEqual({ namespace: "team" });
  },
);

test("kubectl gets its own words, with the options before them", () => {
  const passed = (line: string) => planCompletion(program, splitLine(line)).kubectl;
  expect(passed("hearth -n a get vm ")).toEqual(["-n", "a", "get", "vm", ""]);
  expect(passed("hearth -n a kubectl ed")).toEqual(["-n", "a", "ed"]);
});

test("a line is split as a shell would, and nothing in it is run", () => {
  vi.stubEnv("HOME", "/h o");
  const line = `A=1 hearth ~/k "$HOME/a b" '$HOME' c\\ d $(id) "open `;
  expect(splitLine(line)).toEqual(["/h o/k", "/h o/a b", "$HOME", "c d", "$(id)", "open "]);
  vi.unstubAllEnvs();
});
