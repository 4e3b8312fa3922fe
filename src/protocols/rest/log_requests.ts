// Reads logs by the requests that any NATS client uses, so that the same permissions apply.
import { expandEnvelope } from "../../core/message/batch/expansion.ts";
import { badBatch, inspectEnvelope } from "../../core/message/batch/format.ts";
import { describe, type ErrorCode, RelayError } from "../../core/message/errors.ts";
import { MessageList, type Run } from "../../core/message/message_list.ts";
import { composeMessage } from "../../core/message/message_view.ts";
import { NO_TEXT, utf8Decoder, type WireText } from "../../core/message/text.ts";
import { NOBODY, Route } from "../../core/registry/route.ts";
import { Subscription, Topic } from "../../core/registry/topic.ts";
import { decodePage, isPage, type Page, type PageEntry } from "../nats/wire/log_page.ts";
import type { Call } from "./call.ts";
import type { MessageRecord } from "./wire/records.ts";

const REPLY = "_INBOX.http" as WireText;

/** One at a time. The answers come straight to it, so its user needs no right to an inbox. */
export class LogRequests extends Subscription {
  readonly #call: Call;
  #onAnswer: ((answer: Uint8Array) => void) | undefined;

  constructor(call: Call) {
    super(call.connection);
    this.#call = call;
    const topic = new Topic(REPLY, NO_TEXT, undefined);
    topic.add(this);
    call.connection.answerRoute = new Route({ ...NOBODY, topics: [topic] }, true, true);
  }

  /** If it is not, the connection has been refused. */
  isAllowed(subject: WireText): boolean {
    return this.#call.connection.mayPublish(composeMessage(subject, ""));
  }

  async ask(subject: WireText, body: string | Uint8Array): Promise<Uint8Array> {
    const { connection, site: { broker, hasLogs } } = this.#call;
    connection.throwIfEnded();
    if (!this.isAllowed(subject)) connection.throwIfEnded();
    if (!hasLogs) {
      const remedy = "start it with --data DIR --log NAME=FILTER, or the logs option";
      throw new RelayError("no_such_log", `This relay has no logs: ${remedy}`);
    }
    const answer = new Promise<Uint8Array>((resolve) => this.#onAnswer = resolve);
    // It is no message of the client's, so no subscriber hears it.
    const route = broker.registry.routeOf(subject).narrow({
      topics: [],
      groups: [],
      remote: undefined,
    });
    const list = MessageList.of(composeMessage(subject, body, { reply: REPLY }));
    broker.send(route, list, 0, connection);
    return await connection.wait(answer);
  }

  async page(subject: WireText, body: object): Promise<Page> {
    const answer = await this.ask(subject, JSON.stringify(body));
    if (isPage(answer)) return decodePage(answer);
    const { skerry_code: code, description } = JSON.parse(utf8Decoder.decode(answer)).error;
    throw new RelayError(code ?? "server_error", description);
  }

  deliver(run: Run): number {
    this.#onAnswer?.(run.messages.at(run.from).payload().slice());
    this.#onAnswer = undefined;
    return 1;
  }
}

export type StoredRecord = MessageRecord & { readonly offset: number };

/** The messages of an entry, each borrowed until the next, or an error if they cannot be read. */
export function* recordsOf(entry: PageEntry): Generator<StoredRecord | RelayError> {
  const { kind, time } = entry;
  if (kind === "message") return yield entry;
  if (kind === "damaged") return yield unreadable("storage_failed", entry, "the copy is damaged");
  let header, expansion, { offset } = entry;
  try {
    header = inspectEnvelope(entry.payload);
    if (header.count !== entry.count) throw badBatch("its count is not the log's");
    expansion = expandEnvelope(entry.payload, header);
  } catch (error) {
    return yield unreadable("bad_batch", entry, describe(error));
  }
  try {
    const { codec, subjects } = header;
    for (const [messages, indexes] of expansion.lists()) {
      for (let i = 0; i < messages.count; i++) {
        const message = messages.at(i), headers = message.headers(), payload = message.payload();
        yield { offset: offset++, time, codec, subject: subjects[indexes[i]], headers, payload };
      }
    }
  } finally {
    expansion.free();
  }
}

function unreadable(code: ErrorCode, { offset, count }: PageEntry, why: string): RelayError {
  return new RelayError(code, `Cannot read offsets ${offset} to ${offset + count - 1}: ${why}`);
}
