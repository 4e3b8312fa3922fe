/** What went wrong, in a form that programs can rely on. Later releases may add codes. */
export type ErrorCode =
  | "auth_failed"
  | "bad_batch"
  | "batch_ended"
  | "borrowed_bytes"
  | "buffer_full"
  | "closed"
  | "connect_failed"
  | "connection_lost"
  | "decode_failed"
  | "handler_failed"
  | "invalid_header"
  | "invalid_options"
  | "invalid_subject"
  | "listen_failed"
  | "log_full"
  | "no_reply_subject"
  | "no_responders"
  | "no_such_log"
  | "offset_expired"
  | "payload_too_large"
  | "permission_denied"
  | "protocol_error"
  | "server_error"
  | "slow_consumer"
  | "storage_failed"
  | "timeout";

/**
 * Every error that Skerry raises: a stable `code`, and a message that says what to do.
 *
 * @example
 * ```ts
 * import { RelayError, startRelay } from "@skerry/relay";
 *
 * try {
 *   await startRelay({ port: -1 });
 * } catch (error) {
 *   if (!(error instanceof RelayError && error.code === "invalid_options")) throw error;
 * }
 * ```
 */
export class RelayError extends Error {
  /** Names the kind of failure. Unlike the message, it never changes. */
  readonly code: ErrorCode;

  /** Creates an error of the given kind. */
  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = "RelayError";
    this.code = code;
  }
}

/** The peer's mistake, not ours. It ends the connection; the message is the text of the -ERR. */
export class ProtocolError extends RelayError {
  constructor(text: string) {
    super("protocol_error", text);
  }
}

export class NotAuthorized extends ProtocolError {
  constructor() {
    super("Authorization Violation");
  }
}

/** The message of anything that was thrown. */
export function describe(error: unknown): string {
  if (error instanceof SuppressedError) return describe(error.suppressed);
  return error instanceof Error ? error.message : String(error);
}

/** Why a file of secrets could not be read, without its path: that may be the secret, by mistake. */
export function describeWithoutPath(error: unknown): string {
  return describe(error).split(/: readfile| "/)[0];
}
