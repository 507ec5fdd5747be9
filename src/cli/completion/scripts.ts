// Each script hands the line so far to `hearth __complete`, and treats the answer as text alone.
// A word that ends in one of / : = is unfinished, so no space follows it.
import type { Shell } from "./shells.ts";

const bash = `# Add to ~/.bashrc: source <(hearth completion bash)
_hearth() {
  local line=\${COMP_LINE:0:COMP_POINT} answer word
  mapfile -t answer < <(hearth __complete "$line" 2>/dev/null </dev/null)
  # Readline replaces only what follows the last : or =, which is $2.
  local kept=\${line##*[[:space:]]}
  kept=\${kept#--*=}
  kept=\${kept%"$2"}
  COMPREPLY=()
  for word in "\${answer[@]:1}"; do
    word=\${word%%$'\\t'*}
    COMPREPLY+=("\${word#"$kept"}")
  done
  if [[ \${answer[0]-} == files ]]; then
    local files
    mapfile -t files < <(compgen -f -- "$2")
    if ((\${#files[@]})); then
      COMPREPLY+=("\${files[@]}")
      compopt -o filenames
    fi
  fi
  if [[ \${#COMPREPLY[@]} == 1 && \${COMPREPLY[0]} == *[/:=] ]]; then compopt -o nospace; fi
}
complete -F _hearth hearth
`;

const zsh = `#compdef hearth
# Add to ~/.zshrc, after compinit: source <(hearth completion zsh)
_hearth() {
  local -a answer whole unfinished
  local entry word result=1
  answer=("\${(@f)$(hearth __complete "\${words[1,CURRENT-1]} $PREFIX" 2>/dev/null </dev/null)}")
  compset -P 1 '--*='
  for entry in "\${(@)answer[2,-1]}"; do
    word=\${entry%%$'\\t'*}
    if [[ $word == *[/:=] ]]; then
      unfinished+=("$word")
    else
      whole+=("\${word//:/\\\\:}\${\${entry#"$word"}/$'\\t'/:}")
    fi
  done
  _describe hearth whole && result=0
  compadd -S '' -a unfinished && result=0
  [[ $answer[1] == files ]] && _files && result=0
  return result
}
if [[ $funcstack[1] == _hearth ]]; then _hearth "$@"; else compdef _hearth hearth; fi
`;

const fish = `# Save as ~/.config/fish/completions/hearth.fish
function __hearth_complete
    set -l line (commandline -cp | string collect)
    set -l answer (hearth __complete "$line" 2>/dev/null </dev/null)
    set -l token (commandline -ct)
    set -l option (string match -r -- '^--[^=]*=' "$token")
    for word in $answer[2..-1]
        printf '%s%s\\n' "$option" $word
    end
    if test "$answer[1]" = files
        # fish offers files for a command that it does not know.
        complete -C "__hearth_files $token"
    end
end
complete -c hearth -f -a '(__hearth_complete)'
`;

export const SCRIPTS: Record<Shell, string> = { bash, zsh, fish };
