import { type ErrorCode, RelayError } from "../../../core/message/errors.ts";

/** JetStream's `code` and `err_code` for the nearest failure, so that stock clients raise it. */
const JETSTREAM_CODES: Partial<Record<ErrorCode, [number, number]>> = {
  bad_batch: [400, 10003],
  invalid_header: [400, 10003],
  invalid_options: [400, 10003],
  invalid_subject: [400, 10003],
  no_such_log: [404, 10059],
  offset_expired: [404, 10037],
  payload_too_large: [400, 10054],
  permission_denied: [403, 10003],
};
const STORE_FAILED = [503, 10077];

/** A refusal that JetStream has a number for. */
export class ApiError extends RelayError {
  readonly status: number;
  readonly errCode: number;
  /** The stream that refuses a publish. */
  stream: string | undefined = undefined;

  constructor(status: number, errCode: number, description: string) {
    super("server_error", description);
    this.status = status;
    this.errCode = errCode;
  }

  toJSON(): { code: number; err_code: number; description: string } {
    return { code: this.status, err_code: this.errCode, description: this.message };
  }
}

/** The answer to a publish or a fetch that failed, in the shape of JetStream's errors. */
export function encodeRefusal(error: RelayError, details: Record<string, number> = {}): string {
  if (error instanceof ApiError) return JSON.stringify({ error, stream: error.stream, seq: 0 });
  const [code, err_code] = JETSTREAM_CODES[error.code] ?? STORE_FAILED;
  const fields = { code, err_code, description: error.message, skerry_code: error.code };
  return JSON.stringify({ error: { ...fields, ...details } });
}
