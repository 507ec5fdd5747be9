// Failures, in the two forms that E2B's SDKs read: an HTTP status, and a Connect code.

import { ZodError } from "zod";
import { ApiError, GuestError, HearthError } from "../client/index.ts";
import { hasCode, messageOf } from "../system/errors.ts";

export class GatewayError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function unsupported(what: string): GatewayError {
  return new GatewayError(400, `hearth's gateway does not support ${what}`);
}

/** The SDKs take 502 from a sandbox to mean that it is not running. */
const STATUS_OF_CODE: Record<string, number> = {
  InvalidArgument: 400,
  EINVAL: 400,
  EISDIR: 400,
  ENOTDIR: 400,
  ENOTTY: 400,
  ENAMETOOLONG: 400,
  EACCES: 403,
  EPERM: 403,
  EROFS: 403,
  NotFound: 404,
  ENOENT: 404,
  ESRCH: 404,
  EEXIST: 409,
  TooLarge: 413,
  EMFILE: 429,
  Deleted: 502,
  NotRunning: 502,
  ConnectionLost: 502,
  ECONNREFUSED: 502,
  EAGAIN: 502,
  ENOSPC: 507,
  EDQUOT: 507,
};

const CONNECT_CODES: Record<number, string> = {
  400: "invalid_argument",
  401: "unauthenticated",
  403: "permission_denied",
  404: "not_found",
  409: "already_exists",
  413: "resource_exhausted",
  429: "resource_exhausted",
  501: "unimplemented",
  502: "unavailable",
  504: "deadline_exceeded",
  507: "resource_exhausted",
};

export function describeError(error: unknown): { code: number; message: string } {
  if (error instanceof ZodError) {
    return {
      code: 400,
      message: error.issues.map(({ path, message }) => `${path.join(".") || "the request"}: ${message}`).join("; "),
    };
  }
  return { code: statusOf(error), message: messageOf(error) };
}

function statusOf(error: unknown): number {
  if (error instanceof GatewayError) return error.status;
  if (error instanceof ApiError) return { 409: 409, 422: 400, 403: 403, 404: 404, 429: 429 }[error.status] ?? 500;
  if (error instanceof HearthError || error instanceof GuestError) return STATUS_OF_CODE[error.code] ?? 500;
  if (hasCode(error, "Z_DATA_ERROR") || hasCode(error, "Z_BUF_ERROR")) return 400;
  return hasCode(error, "ConnectionLost") ? 502 : 500;
}

export function connectError(error: unknown): { code: string; message: string } {
  const { code, message } = describeError(error);
  return { code: CONNECT_CODES[code] ?? "internal", message };
}
