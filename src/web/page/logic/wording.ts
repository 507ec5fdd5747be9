// Messages are written for the command line and for manifests. This puts them in the words of the console.
import { capitalised } from "./format.ts";
import { type FormField, fullPath } from "./manifest.ts";

export const SAVE_MEMORY = "Save the memory too";

/** Names of commands and flags become those of buttons, and `spec.FIELD` becomes that field's label. */
export function inConsoleWords(message: string, fields: FormField[]): string {
  return withoutPolicyName(message)
    .replace(/^\S+ ("[^"]*" already exists)$/, "$1")
    .replace(/run "hearth (start|stop|restart|pause|resume) [^"]+"/g, (_all, verb) => `press ${capitalised(verb)}`)
    .replace(/"hearth snapshot --no-memory", or memory: false, saves/, `clear "${SAVE_MEMORY}" to save`)
    .replace(/"hearth fork snapshot\/[^"]+"/, "Fork, on its page,")
    .replace(/; "hearth get [^"]+" lists them/, "")
    .replace(/\bspec\.action is stop\b/, "it was asked to stop")
    .replace(/\bspec\.action is pause\b/, "it was asked to pause")
    .replace(/\b(spec|metadata)(\.\w+)+/g, (path) => quotedLabel(fields, path) ?? path);
}

/** Of an admission policy's refusal, only the end is for people. */
export function withoutPolicyName(message: string): string {
  return message.replace(/^.*?ValidatingAdmissionPolicy .*? denied request: /s, "");
}

export function quotedLabel(fields: FormField[], path: string): string | undefined {
  const field = fields.find((each) => fullPath(each) === path);
  return field && `"${field.label}"`;
}
