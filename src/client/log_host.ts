import { type ErrorCode, RelayError } from "../core/message/errors.ts";
import type { HeaderValues, MessageHeaders } from "../core/message/headers.ts";
import { printable, utf8Decoder } from "../core/message/text.ts";
import type { PublishOptions } from "./types.ts";

export const DEFAULT_TIMEOUT_MS = 10_000;

/** What the log functions need of a client. */
export interface LogHost {
  /** Whether the server has announced envelopes. */
  readonly takesEnvelopes: boolean;
  readonly maxPayload: number;
  readonly ready: Promise<void>;
  publish(subject: string, data: string | Uint8Array, options?: PublishOptions): void;
  /** Throws as `publish` does, or rejects with `no_responders`, `timeout` or `connection_lost`. */
  requestOfLog(
    subject: string,
    data: string | Uint8Array,
    options: { headers?: HeaderValues; timeoutMs: number; signal?: AbortSignal },
  ): Promise<{ readonly data: Uint8Array; readonly headers: MessageHeaders | undefined }>;
}

/** Reads a JSON answer, and throws the error that it holds. What is no JSON object has no fields. */
export function readAnswer(answer: Uint8Array): Record<string, unknown> {
  let json;
  try {
    json = JSON.parse(utf8Decoder.decode(answer)) ?? {};
  } catch {
    return {};
  }
  if (!json.error) return json;
  // JetStream's errors have the same shape, without our code.
  const code: ErrorCode = json.error.skerry_code ?? "server_error";
  throw new RelayError(code, printable(String(json.error.description ?? json.error)));
}

/** Sends a request to the relay's log service. */
export async function askLog(
  host: LogHost,
  subject: string,
  body: string,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<Uint8Array> {
  try {
    return (await host.requestOfLog(subject, body, { timeoutMs, signal })).data;
  } catch (error) {
    if (!(error instanceof RelayError && error.code === "no_responders")) throw error;
    throw new RelayError(
      "no_such_log",
      "This server has no logs: start the relay with --data DIR --log NAME=FILTER, or the logs option",
    );
  }
}
