import { RelayError } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { INFO_PREFIX } from "../protocols/nats/wire/log_page.ts";
import { warnOfUnknown } from "./call_options.ts";
import { askLog, DEFAULT_TIMEOUT_MS, type LogHost, readAnswer } from "./log_host.ts";
import { pagesOf, positionOf } from "./log_pages.ts";
import { batchesOf, recordsOf } from "./log_records.ts";
import type {
  LogBatch,
  LogInfo,
  LogReader,
  LogReadOptions,
  LogRecord,
  ReplayOptions,
} from "./log_types.ts";

/** A log on the relay that a client is connected to. */
export class RemoteLog implements LogReader {
  readonly #host: LogHost;
  readonly #name: string;

  constructor(host: LogHost, name: string) {
    if (!/^[\w-]{1,64}$/.test(name)) {
      const rule = "a name has up to 64 letters, digits, hyphens and underscores";
      throw new RelayError("no_such_log", `There is no log "${printable(String(name))}": ${rule}`);
    }
    this.#host = host;
    this.#name = name;
  }

  async *replay<T>(options: ReplayOptions<T> = {}): AsyncGenerator<LogRecord<T>, void> {
    warnOfUnknown("replay", options);
    const { decode, signal, onError = raise } = options;
    const position = await positionOf(this.#host, this.#name, options);
    // An envelope arrives whole, and may begin before the offset that was asked for.
    let from = typeof position.from === "number" ? position.from : 0;
    for await (const page of pagesOf(this.#host, this.#name, position, options)) {
      for (const entry of page.entries) {
        for (const record of recordsOf(entry, from, decode)) {
          if (signal?.aborted) return;
          if (record instanceof RelayError) onError(record);
          else yield record;
        }
      }
      from = page.next;
    }
  }

  async *batches(options: LogReadOptions = {}): AsyncGenerator<LogBatch, void> {
    warnOfUnknown("batches", options);
    const { signal, onError = raise } = options;
    const position = await positionOf(this.#host, this.#name, options);
    for await (const page of pagesOf(this.#host, this.#name, position, options)) {
      for (const batch of batchesOf(page.entries)) {
        if (signal?.aborted) return;
        if (batch instanceof RelayError) onError(batch);
        else yield batch;
      }
    }
  }

  async info(): Promise<LogInfo> {
    const reply = await askLog(this.#host, INFO_PREFIX + this.#name, "", DEFAULT_TIMEOUT_MS);
    const { firstOffset, nextOffset, bytes } = readAnswer(reply);
    if (typeof firstOffset !== "number" || typeof nextOffset !== "number") {
      throw new RelayError("protocol_error", "The answer does not come from a log");
    }
    return { firstOffset, nextOffset, bytes: Number(bytes) };
  }
}

function raise(error: RelayError): never {
  throw error;
}
