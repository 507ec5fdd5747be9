import { fileURLToPath } from "node:url";
import { DEFINITIONS } from "../../src/api/manifests/crds.ts";
import { withCompletion } from "../../src/cli/commands/completion.ts";
import { buildProgram } from "../../src/cli/program.ts";
import { apiIndex, kindPage, pageName } from "./api.ts";
import { cliPage } from "./cli.ts";

export const REFERENCE_FOLDER = fileURLToPath(new URL("../../docs/reference", import.meta.url));

/** Each page's text, by its file's name. */
export function referencePages(): Map<string, string> {
  return new Map([
    ["cli.md", cliPage(withCompletion(buildProgram([])))],
    ["api.md", apiIndex(DEFINITIONS)],
    ...DEFINITIONS.map((definition): [string, string] => [pageName(definition), kindPage(definition)]),
  ]);
}
