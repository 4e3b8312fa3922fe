import type { ErrorCode, RelayError } from "../../../core/message/errors.ts";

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

/** The answer to a publish or a fetch that failed, in the shape of JetStream's errors. */
export function encodeRefusal(error: RelayError, details: Record<string, number> = {}): string {
  const [code, err_code] = JETSTREAM_CODES[error.code] ?? STORE_FAILED;
  const fields = { code, err_code, description: error.message, skerry_code: error.code };
  return JSON.stringify({ error: { ...fields, ...details } });
}
