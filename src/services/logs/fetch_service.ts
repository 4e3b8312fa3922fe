import type { Logger } from "../../core/logger.ts";
import { free } from "../../core/message/block.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import type { Run } from "../../core/message/message_list.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { fromWire, readWire, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Destination, Tap } from "../../core/registry/route.ts";
import type { IndexedLog } from "../../log/index/indexed_log.ts";
import { Serial } from "../../log/serial.ts";
import {
  FETCH_PREFIX,
  INFO_PREFIX,
  LAST_PREFIX,
  LIST_SUBJECT,
} from "../../protocols/nats/wire/log_page.ts";
import type { Answers } from "./answers.ts";
import {
  type FetchRequest,
  MAX_FILTER_BYTES,
  parseFetchRequest,
  parseLastRequest,
} from "./fetch_request.ts";
import type { Log } from "./log.ts";
import { readPage } from "./page_reader.ts";
import type { Asker } from "./receipt.ts";

const REQUESTS = [FETCH_PREFIX, INFO_PREFIX, LAST_PREFIX, LIST_SUBJECT].map((prefix) => ({
  prefix,
}));
type Request = typeof REQUESTS[number];

/** Fetches that wait for data or for their turn: of one connection, and of all. */
export const MAX_FETCHES_EACH = 256, MAX_FETCHES = 16_384;
/** Reads run in this many lanes, one after another in each, which bounds the pages in memory. */
const LANES = 4;

type OpenIndex = (log: Log) => Promise<IndexedLog>;

/** One connection's fetches. Its pages are read one at a time, each when it has room for it. */
interface Reader {
  readonly waits: Set<AbortController>;
  readonly turns: Serial;
}

/**
 * Answers requests to read logs, and keeps nothing about a reader between two of them. It is a tap,
 * so that the uplink does not offer this site's logs to the whole cluster.
 */
export class FetchService implements Tap<Request> {
  readonly filters = REQUESTS.map(({ prefix }) => prefix.replace(/\.$/, ".>") as WireText);
  readonly #logs: Map<string, Log>;
  readonly #openIndex: OpenIndex;
  readonly #answers: Answers;
  readonly #maxPayload: number;
  readonly #logger: Logger;
  /** Each with the means to end its wait. */
  readonly #fetches = new Map<AbortController, Promise<void>>();
  readonly #readers = new WeakMap<Origin, Reader>();
  readonly #awaitingRoom = new Set<(value: unknown) => void>();
  readonly #lanes: Promise<unknown>[] = Array(LANES).fill(Promise.resolve());
  #closing = false;

  constructor(
    logs: readonly Log[],
    answers: Answers,
    maxPayload: number,
    logger: Logger,
    openIndex: OpenIndex,
  ) {
    this.#openIndex = openIndex;
    this.#logs = new Map(logs.map((log) => [log.name, log]));
    this.#answers = answers;
    this.#maxPayload = maxPayload;
    this.#logger = logger;
  }

  add(log: Log): void {
    this.#logs.set(log.name, log);
  }

  remove({ name }: Log): void {
    this.#logs.delete(name);
  }

  select(subject: WireText): Request | undefined {
    return REQUESTS.find(({ prefix }) =>
      prefix === LIST_SUBJECT ? subject === prefix : subject.startsWith(prefix)
    );
  }

  deliver(run: Run, request: Request, origin: Origin): boolean {
    if (origin.isRemote) return false;
    for (let i = run.from; i < run.to; i++) this.#serve(run.messages.at(i), request, origin);
    return true;
  }

  describe(): Destination[] {
    return [{ kind: "Service", name: "Reading logs", detail: "The relay answers it" }];
  }

  #serve(message: MessageView, { prefix }: Request, origin: Origin): void {
    if (!message.hasReply) return;
    const subject = fromWire(message.subject()), asker = { origin, reply: message.reply() };
    if (prefix === LIST_SUBJECT) return this.#list(message.payload(), asker);
    try {
      const log = this.#find(subject.slice(prefix.length)), body = message.payload();
      if (prefix === INFO_PREFIX) this.#answers.send(asker, JSON.stringify(infoOf(log)));
      else if (prefix === LAST_PREFIX) {
        this.#begin(log, parseLastRequest(body, this.#maxPayload), asker);
      } else this.#begin(log, parseFetchRequest(body, this.#maxPayload), asker);
    } catch (error) {
      this.#answers.refuse(asker, this.#explain(error));
    }
  }

  /** Ends all waits, and resolves when no read is under way. */
  async close(): Promise<void> {
    this.#closing = true;
    for (const wait of this.#fetches.keys()) wait.abort();
    for (const giveUp of this.#awaitingRoom) giveUp(undefined);
    await Promise.all(this.#fetches.values());
  }

  /** Names the logs that may hold subjects of the filter in `body`. */
  #list(body: Uint8Array, asker: Asker): void {
    const filter = readWire(body, 0, Math.min(body.length, MAX_FILTER_BYTES)) || ">";
    const logs = this.#logs.values().filter((log) => log.mayHold(filter)).map(({ name }) => name);
    this.#answers.send(asker, JSON.stringify({ logs: [...logs] }));
  }

  #find(name: string): Log {
    const log = this.#logs.get(name);
    if (log) return log;
    const remedy =
      `use a name from the relay's logs option or --log. That of --forward is "forward"`;
    throw new RelayError("no_such_log", `There is no log "${name}": ${remedy}`);
  }

  #begin(log: Log, request: FetchRequest, asker: Asker): void {
    const reader = this.#readerFor(asker.origin);
    if (reader.waits.size >= MAX_FETCHES_EACH || this.#fetches.size >= MAX_FETCHES) {
      throw new RelayError("buffer_full", "Too many fetches are waiting: let some finish first");
    }
    const wait = new AbortController();
    reader.waits.add(wait);
    const done = this.#fetch(log, request, asker, wait).catch((error) => {
      const { firstOffset } = log.storage;
      this.#answers.refuse(asker, this.#explain(error), { firstOffset });
    }).finally(() => {
      this.#fetches.delete(wait);
      reader.waits.delete(wait);
    });
    this.#fetches.set(wait, done);
  }

  #readerFor(origin: Origin): Reader {
    const known = this.#readers.get(origin);
    if (known) return known;
    const reader: Reader = { waits: new Set(), turns: new Serial() };
    this.#readers.set(origin, reader);
    origin.closed?.addEventListener("abort", () => reader.waits.forEach((wait) => wait.abort()));
    return reader;
  }

  /** Sends no page once the relay is closing: the end of the connection tells the reader. */
  async #fetch(
    log: Log,
    request: FetchRequest,
    asker: Asker,
    wait: AbortController,
  ): Promise<void> {
    const { storage } = log, { from, time, waitMs } = request, { origin } = asker;
    let start = from === "end" ? storage.lastOffset + 1 : from ?? storage.firstOffset;
    if (time !== undefined) start = await this.#inTurn(() => storage.offsetAt(time)) ?? start;
    if (waitMs > 0 && start > storage.lastOffset && !this.#closing) {
      const timer = setTimeout(() => wait.abort(), waitMs);
      await storage.waitFor(start, wait.signal);
      clearTimeout(timer);
    }
    await this.#readerFor(origin).turns.run(async () => {
      await this.#roomAt(origin);
      if (origin.closed?.aborted) return;
      const page = await this.#read(log, request, origin, start);
      if (!page) return;
      this.#answers.send(asker, page);
      free(page);
    });
  }

  /** A reader that has frozen must not keep the relay from closing. */
  async #roomAt(origin: Origin): Promise<void> {
    if (this.#closing || !origin.roomForAnswer) return;
    const { promise, resolve } = Promise.withResolvers<unknown>();
    this.#awaitingRoom.add(resolve);
    origin.roomForAnswer().then(resolve);
    await promise;
    this.#awaitingRoom.delete(resolve);
  }

  async #read(
    log: Log,
    { from, maxBytes, lastOf }: FetchRequest,
    reader: Origin,
    start: number,
  ): Promise<Uint8Array | undefined> {
    log.counts.fetches++;
    if (lastOf) {
      const { index } = await this.#openIndex(log);
      const { readLastPage } = await import("./last_page.ts");
      return readLastPage(log, index, reader, lastOf, start, maxBytes);
    }
    while (true) {
      try {
        return await this.#inTurn(() => readPage(log, reader, start, maxBytes));
      } catch (error) {
        // Whoever named no offset wants the oldest there is, even if that has just moved.
        if (typeof from === "number" || start >= log.storage.firstOffset) throw error;
        start = log.storage.firstOffset;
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
