import { CommanderError } from "commander";
import { hasCode, messageOf } from "../system/errors.ts";
import { withCompletion } from "./commands/completion.ts";
import { buildProgram, KUBECTL_VERBS } from "./program.ts";
import { EXIT, UsageError } from "./usage.ts";

const GLOBAL_WITH_VALUE = ["-n", "--namespace", "--kubeconfig"];

export async function main(words: string[]): Promise<void> {
  let at = 0;
  while (words[at]?.startsWith("-")) at += GLOBAL_WITH_VALUE.includes(words[at] ?? "") ? 2 : 1;
  const verb = words[at] ?? "";
  const split = words.includes("--") ? words.indexOf("--") : words.length;
  const guestCommand = words.slice(split + 1);
  const passesStatus = verb === "ssh" || verb === "exec" || (verb === "run" && guestCommand.length > 0);
  // A guest's command fails by itself when its output can't be written, and is cleaned up after.
  process.stdout.on("error", passesStatus ? () => {} : exitForLostOutput);
  try {
    if (verb === "kubectl" || KUBECTL_VERBS.includes(verb)) {
      await (await import("./commands/kubectl.ts")).kubectl(verb === "kubectl" ? words.toSpliced(at, 1) : words);
    } else {
      const takesCommand = ["ssh", "exec", "run"].includes(verb);
      const program = withCompletion(buildProgram(guestCommand));
      await program.parseAsync(takesCommand ? words.slice(0, split) : words, { from: "user" });
    }
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
      return;
    }
    if (passesStatus && hasCode(error, "EPIPE")) process.exit(EXIT.brokenPipe);
    const elsewhere = words.slice(0, split).some((word) => word.startsWith("--kubeconfig"));
    console.error(`hearth: ${await explain(error, elsewhere)}`);
    if (error instanceof UsageError) process.exit(EXIT.usage);
    process.exit(passesStatus ? EXIT.failedBeforeGuest : EXIT.failed);
  }
}

/** A reader such as `head` may leave early, which is no failure. */
function exitForLostOutput(error: Error): never {
  if (hasCode(error, "EPIPE")) process.exit();
  console.error(`hearth: can't write the output: ${error.message}`);
  process.exit(EXIT.failed);
}

async function explain(error: unknown, elsewhere: boolean): Promise<string> {
  const { UnreachableError } = await import("../kube/client/transport.ts");
  const { isApiError } = await import("../kube/client/api.ts");
  if (isApiError(error, "NotServed") && elsewhere) {
    return 'this API server does not serve that kind; run "hearth install", or in a kcp tenant\'s workspace "hearth bind". There, images, Networks and Hosts stay the provider\'s';
  }
  return error instanceof UnreachableError && !elsewhere
    ? `${error.message}; check "hearth status", or run "hearth up"`
    : messageOf(error);
}
