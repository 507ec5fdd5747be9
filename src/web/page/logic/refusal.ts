// The API server's refusals of an object, taken apart and put in a form's own words.
import { type Answers, type FormField, fullPath } from "./manifest.ts";
import { inConsoleWords, quotedLabel, withoutPolicyName } from "./wording.ts";

/** One thing that is wrong. `problem` follows the name of the field at `path`, or stands alone if that is empty. */
interface Cause {
  path: string;
  problem: string;
}

export interface Faults {
  /** A sentence by the path of each field that is at fault. */
  byField: Answers;
  /** What belongs to no field of the form. */
  others: string[];
}

const PATH = String.raw`(?:spec|metadata|<nil>)[^\s:]*`;
const VALUE = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"|-?[\d.]+|null|true|false|\{.*?\}|\[.*?\]`;
const BAD_FORM = "has characters, or a form, that it can't have";

const REWORDINGS: [RegExp, string][] = [
  [new RegExp(`^Invalid value: (?:(?:${VALUE}): )?`, "s"), ""],
  [/\S+ in body /, ""],
  [/^should match '.*/s, BAD_FORM],
  [/^a lowercase RFC 1123 \w+ /, ""],
  [/ \(e\.g\. .*?regex used for validation is '.*?'\)/g, ""],
  [/^Required value.*/s, "is needed"],
  [/^Duplicate value.*/s, "is there twice"],
  [/^Unsupported value: .*supported values:/s, "must be one of"],
  [/^Too (long|many|short|few)(: \d+)?: /, ""],
  [/^must be of type integer.*/s, "must be a whole number"],
  [/^must be of type number.*/s, "must be a number"],
  [/^should be less than or equal to/, "must be at most"],
  [/^should be greater than or equal to/, "must be at least"],
];

/** For YAML, whose fields go by their paths. */
export function plainRefusals(message: string): string[] {
  return causesOf(message).map(({ path, problem }) => `${path} ${problem}`.trim());
}

export function faultsIn(message: string, fields: FormField[]): Faults {
  const faults: Faults = { byField: {}, others: [] };
  for (const cause of causesOf(message)) {
    const field = fields.find((each) => isWithin(cause.path, fullPath(each)));
    const problem = inConsoleWords(withSiblingLabels(cause, field, fields), fields);
    if (field) faults.byField[field.path] ??= sentenceFor(field, { ...cause, problem });
    else if (cause.path === "spec") faults.others.push(problem.replace(/^needs/, "it needs"));
    else faults.others.push(`${cause.path} ${problem}`.trim());
  }
  return faults;
}

function isWithin(path: string, outer: string): boolean {
  return path === outer || path.startsWith(`${outer}.`) || path.startsWith(`${outer}[`);
}

function causesOf(message: string): Cause[] {
  const known = knownRefusal(message);
  if (known) return [known];
  const [, list, one] = /^\S+ ".*?" is invalid: (?:\[(.*)\]|(.*))$/s.exec(message) ?? [];
  return (list ?? one ?? message)
    .split(new RegExp(`, (?=${PATH}: )`))
    .filter((text) => !text.includes("some validation rules were not checked"))
    .map(causeOf);
}

/** The refusals that come before the object's fields are checked. */
function knownRefusal(message: string): Cause | undefined {
  if (/^\S+ "[^"]*" already exists$/.test(message))
    return { path: "metadata.name", problem: "is taken; choose another" };
  if (/^namespaces "[^"]*" not found$/.test(message)) return { path: "metadata.namespace", problem: "does not exist" };
  if (/is forbidden: User .* cannot create .* in the namespace/.test(message))
    return { path: "metadata.namespace", problem: "is not one in which you may create this" };
  if (/is forbidden: User .* cannot (create|patch)/.test(message))
    return { path: "", problem: "your rights don't let you save this; ask an administrator" };
  if (/quantities must match|unable to parse quantity/.test(message))
    return { path: "", problem: "each limit must be a number or a size, such as 8 or 16Gi" };
  const unknown = /strict decoding error: (.*)/s.exec(message)?.[1];
  if (unknown) return { path: "", problem: `it has an ${unknown}` };
  const denial = withoutPolicyName(message);
  return denial === message ? undefined : { path: "", problem: denial };
}

function causeOf(text: string): Cause {
  const [, path = "", rest = text] = new RegExp(`^(${PATH}): (.*)$`, "s").exec(text) ?? [];
  const problem = REWORDINGS.reduce((words, [from, to]) => words.replace(from, to), rest);
  if (path && path !== "<nil>") return { path, problem };
  // A rule for the whole object may begin with the field that it is about.
  const [, named = "", remainder = problem] = /^(metadata\.name) (.*)$/s.exec(problem) ?? [];
  return { path: named, problem: remainder };
}

/** A rule that relates several fields names them bare, as in "needs exactly one of cidr and bridge". */
function withSiblingLabels({ path, problem }: Cause, field: FormField | undefined, fields: FormField[]): string {
  const [rule = "", ...advice] = problem.split(";");
  if (!/\b(one of|go with|goes with|above)\b/.test(rule)) return problem;
  const parent = field ? path.slice(0, path.lastIndexOf(".")) : path;
  return [rule.replace(/(?<![\w."])\w+/g, (word) => quotedLabel(fields, `${parent}.${word}`) ?? word), ...advice].join(
    ";",
  );
}

function sentenceFor(field: FormField, { path, problem }: Cause): string {
  const [, index, part] = /^\[(\d+)\](?:\.(\w+))?/.exec(path.slice(fullPath(field).length)) ?? [];
  const entry = index === undefined ? "" : `, entry ${Number(index) + 1}${part ? `: its ${part}` : ","}`;
  return `${field.label}${entry} ${problem === BAD_FORM && field.expects ? `must be ${field.expects}` : problem}`;
}
