// Lines of authorized_keys, as the boot kit's dropbear reads them.

const SESSION = 'command="exec /.hearth/bin/busybox sh /.hearth/lib/session.sh"';
const KEY_TYPE = /^(ssh|ecdsa|sk)-/;
const WORKING_TYPE =
  /^(ssh-(ed25519|rsa)|ecdsa-sha2-nistp(256|384|521)|sk-(ssh-ed25519|ecdsa-sha2-nistp256)@openssh\.com)$/;
const WORKING_OPTIONS = [
  "command",
  "restrict",
  "permitopen",
  "no-touch-required",
  "verify-required",
  "no-port-forwarding",
  "no-agent-forwarding",
  "no-x11-forwarding",
  "no-pty",
];

/** Why the boot kit's SSH server would refuse or misread this line, if that is so. */
export function kitKeyProblem(line: string): string | undefined {
  const { options, key } = split(line);
  const [type = ""] = key.split(" ");
  if (!WORKING_TYPE.test(type)) return "the boot kit takes Ed25519, ECDSA and RSA keys, and no certificates";
  if (options.some((option) => option.includes('\\"')))
    return "the boot kit misreads an escaped quote in an option; use single quotes there";
  const unknown = options.map(nameOf).find((name) => !WORKING_OPTIONS.includes(name));
  return unknown && `the boot kit does not know the option "${unknown}", so it refuses the key`;
}

/** Makes the key's sessions start with a container image's Env. A key that has a command of its own keeps it. */
export function withImageSession(line: string): string {
  const { options, key } = split(line);
  if (!KEY_TYPE.test(key) || options.some((option) => nameOf(option) === "command")) return line;
  return `${[SESSION, ...options].join(",")} ${key}`;
}

function split(line: string): { options: string[]; key: string } {
  const text = line.trim();
  const prefix = KEY_TYPE.test(text) ? "" : (/^(?:[^\s"#]|"(?:\\"|[^"])*")*/.exec(text)?.[0] ?? "");
  const options = prefix.match(/(?:[^,"]|"(?:\\"|[^"])*")+/g) ?? [];
  return { options, key: text.slice(prefix.length).trim().replace(/\s+/g, " ") };
}

function nameOf(option: string): string {
  return option.replace(/=.*/, "").toLowerCase();
}
