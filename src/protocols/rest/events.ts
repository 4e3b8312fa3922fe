// The route `sub`: server-sent events, live or from a log.
import { ClientSubscription } from "../../core/broker/connection.ts";
import { violation } from "../../core/broker/publisher.ts";
import { isEnvelope } from "../../core/message/batch/format.ts";
import { RelayError } from "../../core/message/errors.ts";
import type { Run } from "../../core/message/message_list.ts";
import { matches } from "../../core/message/subject.ts";
import { NO_TEXT, utf8Encoder, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import { FETCH_PREFIX, type Page } from "../nats/wire/log_page.ts";
import type { Call } from "./call.ts";
import type { RestConnection } from "./connection.ts";
import { LogRequests, recordsOf } from "./log_requests.ts";
import { errorEvent, messageEvent } from "./wire/records.ts";
import { readFilter, readLogName, readStart } from "./wire/request.ts";

const PAGE_BYTES = 64 << 10;
/** How long a log holds a fetch while there is nothing new. */
const WAIT_MS = 30_000;

/** The subscribers of a run share its events. */
const encoded = new WeakMap<Run, Uint8Array>();

export async function subscribe(call: Call): Promise<Response> {
  const { site: { broker, streams }, connection, query } = call;
  const filter = readFilter(call.path, broker.limits.maxControlLine), log = readLogName(query);
  if (log) return await new LogEvents(call, log, filter).start();
  if (query.has("from")) throw new RelayError("invalid_options", "With from, give a log too");
  connection.subscribe(new LiveEvents(connection), filter, NO_TEXT);
  const response = connection.streamEvents();
  streams.add(connection);
  connection.closed.addEventListener("abort", () => streams.delete(connection));
  return response;
}

class LiveEvents extends ClientSubscription {
  declare readonly owner: RestConnection;
  readonly id = "1" as WireText;

  deliver(run: Run, origin: Origin): number {
    if (isEnvelope(run.messages.at(run.from))) return 0;
    this.delivered += run.count;
    this.owner.noteRequests(run);
    this.owner.send(encoded.getOrInsertComputed(run, encode), run.count, run.bodyBytes, origin);
    return run.count;
  }
}

function encode({ messages, from, to }: Run): Uint8Array {
  const time = Date.now();
  let text = "";
  for (let i = from; i < to; i++) {
    const message = messages.at(i), subject = message.subject(), reply = message.reply();
    const headers = message.headers(), payload = message.payload();
    text += messageEvent({ time, subject, reply, headers, payload });
  }
  return utf8Encoder.encode(text);
}

/** Follows a log at its reader's pace, so that a slow one holds nobody up and misses nothing. */
class LogEvents {
  readonly #call: Call;
  readonly #requests: LogRequests;
  readonly #subject: WireText;
  readonly #filter: WireText;
  #epoch: string | undefined;
  #next = 0;

  constructor(call: Call, log: WireText, filter: WireText) {
    this.#call = call;
    this.#requests = new LogRequests(call);
    this.#subject = FETCH_PREFIX + log as WireText;
    this.#filter = filter;
  }

  /** The first page is read before the response begins, so that a refusal has its status. */
  async start(): Promise<Response> {
    const { connection, query, request } = this.#call, from = readStart(query, request.headers);
    this.#checkPermissions();
    connection.onAdmitted = () => this.#checkPermissions();
    const page = await this.#requests.page(this.#subject, { from, maxBytes: PAGE_BYTES });
    if (typeof from === "number" && from > page.end) {
      throw startOver(`The log ends before offset ${from - 1}, so it may have been replaced`);
    }
    this.#epoch = page.epoch;
    if (typeof from === "number") this.#next = from;
    // One that is cut off before its first event must not start from a later end.
    if (from === "end") connection.lastOffset = (page.entries[0]?.offset ?? page.next) - 1;
    const response = connection.streamEvents();
    this.#send(page);
    this.#follow().catch((error) => connection.closeOver(error));
    return response;
  }

  #checkPermissions(): void {
    const { connection } = this.#call;
    if (connection.maySee(this.#filter)) this.#requests.isAllowed(this.#subject);
    else connection.refuse(violation("Subscription", this.#filter));
  }

  async #follow(): Promise<void> {
    // A stream in memory answers at once, and would starve all others while it is passed over.
    while (true) await this.#sendNextPage().then(yieldToEventLoop);
  }

  async #sendNextPage(): Promise<void> {
    const body = { from: this.#next, maxBytes: PAGE_BYTES, waitMs: WAIT_MS };
    const page = await this.#requests.page(this.#subject, body);
    if (page.epoch !== this.#epoch) throw startOver("The log has been replaced by another");
    this.#send(page);
  }

  /** What there is no room for is fetched again, so a reader that has frozen holds no page. */
  #send({ entries, next }: Page): void {
    const { connection, site: { broker } } = this.#call;
    const roomBytes = broker.backpressure.restingBytes + 2 * PAGE_BYTES;
    for (const entry of entries) {
      for (const record of recordsOf(entry)) {
        if (record instanceof RelayError) connection.send(errorEvent(record));
        else if (record.offset >= this.#next && matches(this.#filter, record.subject)) {
          connection.send(messageEvent(record), 1, record.headers.length + record.payload.length);
          if (connection.outbox.pendingBytes > roomBytes) return this.#moveTo(record.offset + 1);
        }
      }
    }
    this.#moveTo(next);
  }

  #moveTo(next: number): void {
    this.#next = next;
    this.#call.connection.lastOffset = next - 1;
  }
}

function startOver(why: string): RelayError {
  return new RelayError("offset_expired", `${why}: read it again from its start`);
}
