// Walks through a log, one fetch after another.
import { RelayError } from "../core/message/errors.ts";
import { pause } from "../core/time/waiting.ts";
import { decodePage, FETCH_PREFIX, isPage, type Page } from "../protocols/nats/wire/log_page.ts";
import { askLog, DEFAULT_TIMEOUT_MS, type LogHost, readAnswer } from "./log_host.ts";
import { LOG_START_FORMS, type LogStart, readLogStart } from "./log_start.ts";
import type { LogReadOptions } from "./log_types.ts";
import { warnOnce } from "./warnings.ts";

/** How long the relay holds a follower's fetch while there is nothing new. */
const WAIT_MS = 10_000;
/** The pause before a follower asks again, after a fetch was lost. */
const RETRY_MS = 100;

type Position = { from?: number | "end"; time?: number };

/** Each fetch names the offset where the last ended, so that asking again can repeat nothing. */
export async function* pagesOf(
  host: LogHost,
  log: string,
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
      reply = await askLog(host, FETCH_PREFIX + log, body, timeoutMs + waitMs, signal);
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
      const why = `Log "${log}" has been replaced by another with offsets of its own`;
      throw new RelayError("offset_expired", `${why}: read that one from its start`);
    }
    warnIfPastEnd(log, position, page);
    yield page;
    // The end as it was at first, or a busy log would never have one.
    if (!follow && page.next >= first.end) return;
    position = { from: page.next };
    if (follow) waitMs = WAIT_MS;
  }
}

/** Where `options.from` points. It asks the relay only about a number that could be a time. */
export async function positionOf(
  host: LogHost,
  log: string,
  { from, signal, timeoutMs }: LogReadOptions,
): Promise<Position> {
  if (from === undefined) return {};
  const { offset, time } = startOf(from);
  if (!time) return { from: offset };
  if (typeof offset === "number") {
    const { value: last } = await pagesOf(host, log, { from: "end" }, { signal, timeoutMs }).next();
    if (!last || offset <= last.end) return { from: offset };
  }
  return { time: Math.max(0, time.getTime()) };
}

function startOf(from: number | Date | string): LogStart {
  if (from instanceof Date && !Number.isNaN(from.getTime())) return { time: from };
  if (typeof from === "number" && Number.isSafeInteger(from) && from >= 1) return { offset: from };
  const start = typeof from === "string" && readLogStart(from);
  if (start) return start;
  throw new RelayError("invalid_options", `Option from: give a Date, ${LOG_START_FORMS}`);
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
