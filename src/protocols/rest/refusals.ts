import { type ErrorCode, RelayError } from "../../core/message/errors.ts";
import { ApiError } from "../nats/wire/refusal.ts";
import { errorJson } from "./wire/records.ts";

/** Any other code gets 503: the same request may succeed later. */
const STATUS_OF: Partial<Record<ErrorCode, number>> = {
  invalid_header: 400,
  invalid_options: 400,
  invalid_subject: 400,
  protocol_error: 400,
  auth_failed: 401,
  permission_denied: 403,
  no_such_log: 404,
  offset_expired: 410,
  payload_too_large: 413,
  server_error: 500,
  timeout: 504,
  log_full: 507,
};

/** A refusal whose code does not tell its status. */
export class HttpError extends RelayError {
  readonly status: number;

  constructor(status: number, code: ErrorCode, message: string) {
    super(code, message);
    this.status = status;
  }
}

export function refusal(error: RelayError, more?: Record<string, string>): Response {
  const hasStatus = error instanceof HttpError || error instanceof ApiError;
  const status = hasStatus ? error.status : STATUS_OF[error.code] ?? 503;
  const headers = new Headers({ "content-type": "application/json", ...more });
  if (status === 401) headers.set("www-authenticate", 'Basic realm="Skerry", Bearer');
  return new Response(`${errorJson(error)}\n`, { status, headers });
}

/** Words the reason for which the broker closes a connection. */
export function explainClosing(reason: string | undefined): RelayError {
  if (reason?.startsWith("Permissions Violation")) {
    return new RelayError("permission_denied", reason);
  }
  switch (reason) {
    case undefined:
      return new RelayError("closed", "The relay is closing: try again later");
    case "Authorization Violation":
      return new RelayError("auth_failed", `${reason}: log in with Basic or Bearer`);
    case "Stale Connection":
      return new HttpError(408, "timeout", `${reason}: the client stopped sending or reading`);
    case "Slow Consumer":
      return new RelayError("slow_consumer", `${reason}: read faster, or read from a log`);
    case "Internal Error":
      return new RelayError("server_error", `${reason}: see the relay's own output`);
    default:
      return new RelayError("buffer_full", `${reason}: try again later`);
  }
}
