// kubectl knows a VM from a Pool only by its own name, so the name that its claimer gave it is looked up here.

import { OBJECT_NAME } from "../../api/names.ts";
import { HearthError } from "../../client/errors.ts";
import { connect } from "../../client/index.ts";
import { findVm } from "../../client/pools.ts";

const VM_TYPE = /^(vms?|virtualmachines?)(\.hearth\.internal)?$/i;
const FLAGS_WITH_VALUE = /^(-[nolfpkcL]|--(namespace|kubeconfig|output|selector|for|timeout|type|patch|context))$/;

/** `args` with each claimed VM's name replaced by its object's. If the look-up fails, kubectl says why. */
export async function withObjectNames(args: string[]): Promise<string[]> {
  const places = vmNamesIn(args);
  if (places.length === 0) return args;
  const flag = (...names: string[]): string | undefined =>
    args
      .flatMap((word, index) =>
        names.includes(args[index - 1] ?? "")
          ? word
          : names.flatMap((name) => (word.startsWith(`${name}=`) ? word.slice(name.length + 1) : [])),
      )
      .at(-1);
  const replaced = [...args];
  try {
    const hearth = await connect({ namespace: flag("-n", "--namespace"), kubeconfig: flag("--kubeconfig") });
    for (const { index, prefix, name } of places) {
      const vm = await findVm(hearth.api, hearth.namespace, name);
      if (vm) replaced[index] = prefix + vm.metadata.name;
    }
  } catch (error) {
    if (error instanceof HearthError && error.code === "InvalidArgument") throw error;
    return args;
  }
  return replaced;
}

/** Finds NAME in "VERB vm NAME..." and in "VERB vm/NAME...". */
export function vmNamesIn(args: string[]): { index: number; prefix: string; name: string }[] {
  // These may aim kubectl elsewhere than the look-up.
  if (args.some((word) => /^(--(context|server|cluster|user|as)\b|-[ns][^=])/.test(word))) return [];
  const words = args
    .map((word, index) => ({ word, index }))
    .filter(({ word, index }) => !word.startsWith("-") && !FLAGS_WITH_VALUE.test(args[index - 1] ?? ""));
  const [, type, ...names] = words;
  if (type && VM_TYPE.test(type.word))
    return names
      .filter(({ word }) => OBJECT_NAME.test(word))
      .map(({ word, index }) => ({ index, prefix: "", name: word }));
  return words.slice(1).flatMap(({ word, index }) => {
    const [kind = "", name = ""] = word.split("/");
    return VM_TYPE.test(kind) && OBJECT_NAME.test(name) ? [{ index, prefix: `${kind}/`, name }] : [];
  });
}
