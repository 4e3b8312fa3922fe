import { RelayError } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { pause } from "../core/time/waiting.ts";
import { PURGE_PREFIX } from "../protocols/nats/wire/admin.ts";
import {
  decodePage,
  FETCH_PREFIX,
  INFO_PREFIX,
  isPage,
  LAST_PREFIX,
  type Page,
} from "../protocols/nats/wire/log_page.ts";
import { warnOfUnknown } from "./call_options.ts";
import { DEFAULT_TIMEOUT_MS, readAnswer } from "./log_api.ts";
import { PURGE_TIMEOUT_MS, purgeRequest, readPurgeResult } from "./log_purge.ts";
import { batchesOf, recordsOf } from "./log_records.ts";
import { startOf } from "./log_start.ts";
import type {
  LogBatch,
  LogInfo,
  LogReader,
  LogReadOptions,
  LogRecord,
  PurgeOptions,
  PurgeResult,
  ReplayOptions,
} from "./log_types.ts";
import type { Requests } from "./requests.ts";
import { warnOnce } from "./warnings.ts";

/** How long the relay holds a follower's fetch while there is nothing new. */
const WAIT_MS = 10_000;
/** The first such request makes the relay read the whole log. */
const LAST_TIMEOUT_MS = 120_000;
/** The pause before a follower asks again, after a fetch was lost. */
const RETRY_MS = 100;

type Position = { from?: number | "end"; time?: number };

/** A log on the relay that a client is connected to. */
export class RemoteLog implements LogReader {
  readonly #requests: Requests;
  readonly #name: string;

  constructor(requests: Requests, name: string) {
    if (!/^[^\s.*>]{1,255}$/.test(name)) {
      const rule = "a name has up to 255 characters, and no blank, dot, * or >";
      throw new RelayError("no_such_log", `There is no log "${printable(String(name))}": ${rule}`);
    }
    this.#requests = requests;
    this.#name = name;
  }

  async *replay<T>(options: ReplayOptions<T> = {}): AsyncGenerator<LogRecord<T>, void> {
    warnOfUnknown("replay", options);
    const { decode, signal, onError = raise } = options;
    const position = await this.#position(options);
    // An envelope arrives whole, and may begin before the offset that was asked for.
    let from = typeof position.from === "number" ? position.from : 0;
    for await (const page of this.#pages(position, options)) {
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
    const position = await this.#position(options);
    for await (const page of this.#pages(position, options)) {
      for (const batch of batchesOf(page.entries)) {
        if (signal?.aborted) return;
        if (batch instanceof RelayError) onError(batch);
        else yield batch;
      }
    }
  }

  async last(filter: string = ">"): Promise<LogRecord[]> {
    const newest = new Map<string, LogRecord>();
    let from: number | undefined;
    while (true) {
      const reply = await this.#ask(LAST_PREFIX, JSON.stringify({ filter, from }), LAST_TIMEOUT_MS);
      if (!isPage(reply)) readAnswer(reply);
      const { entries, next, end } = decodePage(reply);
      for (const entry of entries) {
        // A subject that has had a newer message since an earlier page comes again.
        newest.delete(entry.subject);
        for (const record of recordsOf<Uint8Array>(entry, 0, undefined)) {
          newest.set(entry.subject, record instanceof RelayError ? raise(record) : record);
        }
      }
      if (next >= end) return [...newest.values()];
      from = next;
    }
  }

  async info(): Promise<LogInfo> {
    const reply = await this.#ask(INFO_PREFIX, "", DEFAULT_TIMEOUT_MS);
    const { firstOffset, nextOffset, bytes } = readAnswer(reply);
    if (typeof firstOffset !== "number" || typeof nextOffset !== "number") {
      throw new RelayError("protocol_error", "The answer does not come from a log");
    }
    return { firstOffset, nextOffset, bytes: Number(bytes) };
  }

  async purge(options: PurgeOptions = {}): Promise<PurgeResult> {
    const body = JSON.stringify(purgeRequest(options)), { timeoutMs = PURGE_TIMEOUT_MS } = options;
    return readPurgeResult(readAnswer(await this.#ask(PURGE_PREFIX, body, timeoutMs)));
  }

  /** Each fetch names the offset where the last ended, so that asking again can repeat nothing. */
  async *#pages(
    position: Position,
    { follow = false, signal, timeoutMs = DEFAULT_TIMEOUT_MS }: LogReadOptions,
  ): AsyncGenerator<Page, void> {
    // A fetch after a gap never waits, so that "the end" is pinned to an offset at once, and a log
    // that has changed meanwhile is seen before it grows.
    let first: Page | undefined, waitMs = 0;
    while (!signal?.aborted) {
      let reply: Uint8Array;
      try {
        const body = JSON.stringify({ ...position, waitMs });
        reply = await this.#ask(FETCH_PREFIX, body, timeoutMs + waitMs, signal);
      } catch (error) {
        if (signal?.aborted) return;
        if (!follow || !first || !isPassing(error)) throw error;
        waitMs = 0;
        await pause(RETRY_MS, signal ?? new AbortController().signal);
        continue;
      }
      if (!isPage(reply)) readAnswer(reply);
      const page = decodePage(reply);
      first ??= page;
      if (page.epoch !== first.epoch) {
        const why = `Log "${this.#name}" has been replaced by another with offsets of its own`;
        throw new RelayError("offset_expired", `${why}: read that one from its start`);
      }
      warnIfPastEnd(this.#name, position, page);
      yield page;
      // The end as it was at first, or a busy log would never have one.
      if (!follow && page.next >= first.end) return;
      position = { from: page.next };
      if (follow) waitMs = WAIT_MS;
    }
  }

  /** Where `options.from` points. It asks the relay only about a number that could be a time. */
  async #position({ from, signal, timeoutMs }: LogReadOptions): Promise<Position> {
    if (from === undefined) return {};
    const { offset, time } = startOf("from", from);
    if (!time) return { from: offset };
    if (typeof offset === "number") {
      const { value: last } = await this.#pages({ from: "end" }, { signal, timeoutMs }).next();
      if (!last || offset <= last.end) return { from: offset };
    }
    return { time: Math.max(0, time.getTime()) };
  }

  /** Sends a request about this log to the relay's log service. */
  async #ask(
    prefix: string,
    body: string,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<Uint8Array> {
    try {
      return (await this.#requests.ask(prefix + this.#name, body, { timeoutMs, signal }, true))
        .data;
    } catch (error) {
      if (!(error instanceof RelayError && error.code === "no_responders")) throw error;
      throw new RelayError(
        "no_such_log",
        "This server has no logs: start the relay with --data DIR --log NAME=FILTER, or the logs option",
      );
    }
  }
}

function warnIfPastEnd(log: string, { from }: Position, { epoch, end }: Page): void {
  if (typeof from !== "number" || from <= end) return;
  warnOnce(
    `${epoch} ${from}`,
    () =>
      `Offset ${from} is past the end of log "${log}", whose next offset is ${end}, so all ` +
      "before it will be skipped. If the log was wiped or restored, read it from its start",
  );
}

/** Whether the relay is only away or busy. */
function isPassing(error: unknown): boolean {
  return error instanceof RelayError &&
    ["timeout", "connection_lost", "buffer_full"].includes(error.code);
}

function raise(error: RelayError): never {
  throw error;
}
