// An interactive shell on a pseudo-terminal, which is the only place where a shell completes anything.
import { mkdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Shell } from "../../src/cli/completion/shells.ts";
import type { Installation } from "./installation.ts";
import { HEARTH } from "./installation.ts";
import { until } from "./wait.ts";

/** Each loads hearth's script, and has Ctrl-T move the line that is being edited into the file `.line`. */
const START_FILES: Record<Shell, string> = {
  bash: `source <(hearth completion bash)
bind -x '"\\C-t": printf "%s\\n" "$READLINE_LINE" >.line; READLINE_LINE='`,
  zsh: `autoload -U compinit && compinit -u -D
source <(hearth completion zsh)
keep() { print -r -- "$BUFFER" >.line; BUFFER= }
zle -N keep && bindkey '^T' keep
# By default, Tab itself expands the word before any completion is asked.
bindkey '^I' complete-word`,
  fish: `hearth completion fish | source
set fish_autosuggestion_enabled 0
bind \\ct 'commandline >.line; commandline ""'`,
};

const COMMANDS: Record<Shell, string> = {
  bash: "bash --rcfile .bashrc -i",
  zsh: "zsh -d -i",
  fish: "fish --no-config -i -C 'source .fishrc'",
};

export interface Terminal {
  /** Types the text and a tab, and resolves to the line as it then is. */
  complete(text: string): Promise<string>;
  /** All that the shell has shown. */
  screen(): string;
  close(): Promise<void>;
}

/** It starts in the installation's scratch folder, with this checkout's hearth on its PATH. */
export async function openTerminal(shell: Shell, { folder, beginInside }: Installation): Promise<Terminal> {
  const bin = join(folder, `.${shell}-bin`);
  await mkdir(bin);
  await symlink(HEARTH[1] ?? "", join(bin, "hearth"));
  await writeFile(join(folder, `.${shell}rc`), `${START_FILES[shell]}\n`);
  const { child, output, ended } = beginInside(["script", "-qc", COMMANDS[shell], "/dev/null"], {
    cwd: folder,
    env: { PATH: `${bin}:${process.env.PATH}`, ZDOTDIR: folder, TERM: "dumb", SHELL: "/bin/sh" },
  });
  const file = join(folder, ".line");
  return {
    async complete(text) {
      await rm(file, { force: true });
      child.stdin.write(`${text}\t\x14`);
      const line = await until(`${shell} to complete ${text}`, async () => /^.*\n/.exec(await readFile(file, "utf8")));
      return line[0].slice(0, -1);
    },
    screen: () => output.stdout,
    async close() {
      child.stdin.end("exit\n");
      await ended;
    },
  };
}
