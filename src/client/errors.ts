export type ErrorCode =
  | "InvalidArgument"
  | "NotFound"
  | "NotRunning"
  | "Deleted"
  | "Failed"
  | "NoGuestAgent"
  | "ConnectionLost"
  | "TooLarge"
  | "Incomplete";

/** A failure of the client's own. One inside a guest is a GuestError, whose `code` is an errno's name. */
export class HearthError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function invalid(message: string): HearthError {
  return new HearthError("InvalidArgument", message);
}

/** A misspelt option would otherwise be ignored, and a command might run with no timeout or as root. */
export function checkOptions(method: string, options: object, known: readonly string[]): void {
  if (typeof options !== "object") throw invalid(`${method} takes its options as an object`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(`${method} has no option "${unknown}"; it has ${known.join(", ")}`);
}
