import { encodePage, FETCH_PREFIX, INFO_PREFIX, type Page } from "../batch/log_page.ts";
import { describe, RelayError } from "../protocol/errors.ts";
import type { Logger } from "../protocol/logger.ts";
import type { MessageView } from "../protocol/message_view.ts";
import { fromWire, type WireText } from "../protocol/text.ts";
import type { Origin, Subscriber } from "../registry/subscriber.ts";
import type { Answers, Asker } from "./answers.ts";
import { type FetchRequest, parseFetchRequest } from "./fetch_request.ts";
import type { Log } from "./log.ts";
import { readPage } from "./page_reader.ts";

export const SERVICE_FILTER = "$SKERRY.LOG.>" as WireText;

/** Fetches that wait for data or for their turn: of one connection, and of all. */
export const MAX_FETCHES_EACH = 256, MAX_FETCHES = 16_384;
/** Reads run in this many lanes, one after another in each, which bounds the pages in memory. */
const LANES = 4;

/** Answers requests to read logs. It keeps nothing about a reader between two requests. */
export class FetchService implements Subscriber {
  readonly #logs: ReadonlyMap<string, Log>;
  readonly #answers: Answers;
  readonly #maxPayload: number;
  readonly #logger: Logger;
  /** Each with the means to end its wait. */
  readonly #fetches = new Map<AbortController, Promise<void>>();
  readonly #fetchesOf = new WeakMap<Origin, number>();
  readonly #lanes: Promise<unknown>[] = Array(LANES).fill(Promise.resolve());
  #closing = false;

  constructor(logs: readonly Log[], answers: Answers, maxPayload: number, logger: Logger) {
    this.#logs = new Map(logs.map((log) => [log.name, log]));
    this.#answers = answers;
    this.#maxPayload = maxPayload;
    this.#logger = logger;
  }

  deliver(message: MessageView, origin: Origin): boolean {
    if (!message.hasReply || origin.isRemote) return false;
    const subject = fromWire(message.subject());
    const prefix = [FETCH_PREFIX, INFO_PREFIX].find((prefix) => subject.startsWith(prefix));
    if (!prefix) return false;
    const asker = { origin, reply: message.reply() };
    try {
      const log = this.#find(subject.slice(prefix.length));
      if (prefix === INFO_PREFIX) this.#answers.send(asker, JSON.stringify(infoOf(log)));
      else this.#begin(log, parseFetchRequest(message.payload(), this.#maxPayload), asker);
    } catch (error) {
      this.#answers.refuse(asker, this.#explain(error));
    }
    return true;
  }

  /** Ends all waits, and resolves when no read is under way. */
  async close(): Promise<void> {
    this.#closing = true;
    for (const wait of this.#fetches.keys()) wait.abort();
    await Promise.all(this.#fetches.values());
  }

  #find(name: string): Log {
    const log = this.#logs.get(name);
    if (log) return log;
    const remedy =
      `use a name from the relay's logs option or --log. That of --forward is "forward"`;
    throw new RelayError("no_such_log", `There is no log "${name}": ${remedy}`);
  }

  #begin(log: Log, request: FetchRequest, asker: Asker): void {
    const { origin } = asker, own = this.#fetchesOf.get(origin) ?? 0;
    if (own >= MAX_FETCHES_EACH || this.#fetches.size >= MAX_FETCHES) {
      throw new RelayError("buffer_full", "Too many fetches are waiting: let some finish first");
    }
    const wait = new AbortController();
    this.#fetchesOf.set(origin, own + 1);
    const done = this.#fetch(log, request, origin, wait).then(
      (page) => page && this.#answers.send(asker, encodePage(page)),
      (error) => {
        const { firstOffset } = log.storage;
        this.#answers.refuse(asker, this.#explain(error), { firstOffset });
      },
    ).finally(() => {
      this.#fetches.delete(wait);
      this.#fetchesOf.set(origin, this.#fetchesOf.get(origin)! - 1);
    });
    this.#fetches.set(wait, done);
  }

  /** Gives no page once the relay is closing: the end of the connection tells the reader. */
  async #fetch(
    log: Log,
    { from, time, maxBytes, waitMs }: FetchRequest,
    reader: Origin,
    wait: AbortController,
  ): Promise<Page | undefined> {
    const { storage } = log, isExact = typeof from === "number";
    let start = from === "end" ? storage.lastOffset + 1 : from ?? storage.firstOffset;
    if (time !== undefined) start = await this.#inTurn(() => storage.offsetAt(time)) ?? start;
    if (waitMs > 0 && start > storage.lastOffset && !this.#closing) {
      const timer = setTimeout(() => wait.abort(), waitMs);
      await storage.waitFor(start, wait.signal);
      clearTimeout(timer);
    }
    log.counts.fetches++;
    while (true) {
      try {
        return await this.#inTurn(() => readPage(log, reader, start, maxBytes));
      } catch (error) {
        // Whoever named no offset wants the oldest there is, even if that has just moved.
        if (isExact || start >= storage.firstOffset) throw error;
        start = storage.firstOffset;
      }
    }
  }

  #inTurn<T>(read: () => Promise<T>): Promise<T | undefined> {
    const result = this.#lanes.shift()!.then(() => this.#closing ? undefined : read());
    this.#lanes.push(result.then(() => {}, () => {}));
    return result;
  }

  #explain(error: unknown): RelayError {
    if (error instanceof RelayError) return error;
    this.#logger.error("Could not serve a fetch", { cause: describe(error) });
    return new RelayError("storage_failed", "The relay could not read the log: see its own output");
  }
}

function infoOf({ name, storage }: Log): Record<string, unknown> {
  const { epoch, firstOffset, lastOffset } = storage;
  return { name, epoch, firstOffset, nextOffset: lastOffset + 1, bytes: storage.stats().bytes };
}
