import { describe } from "../../../core/message/errors.ts";
import type { Run } from "../../../core/message/message_list.ts";
import { fromWire, utf8Decoder } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { Asker } from "../../logs/receipt.ts";
import type { Catalog } from "../catalog.ts";
import { ApiError, badRequest, failure } from "../errors.ts";
import type { Site } from "../site.ts";
import type { Operation } from "./call.ts";
import { CONSUMER_OPERATIONS } from "./consumers.ts";
import { accountInfo, type Json } from "./info.ts";
import { STREAM_OPERATIONS } from "./streams.ts";

export const API_PREFIX = "$JS.API.";

const OPERATIONS = new Map<string, Operation>(Object.entries({
  INFO: { type: "account_info", names: [0, 0], run: ({ site }) => accountInfo(site) },
  ...STREAM_OPERATIONS,
  ...CONSUMER_OPERATIONS,
}));

/** Answers the requests that manage streams and consumers. Those on one stream take turns. */
export class Api {
  readonly #site: Site;
  readonly #catalog: Catalog;
  /** The last call on each stream, until it is answered. */
  readonly #latest = new Map<string, Promise<void>>();

  constructor(site: Site, catalog: Catalog) {
    this.#site = site;
    this.#catalog = catalog;
  }

  /** The sender waits, which keeps what it does next in order, and bounds the calls under way. */
  take({ messages, from, to }: Run, origin: Origin): void {
    for (let i = from; i < to; i++) {
      const message = messages.at(i), subject = fromWire(message.subject());
      const asker = message.hasReply ? { origin, reply: message.reply() } : undefined;
      const [operation, names] = operationOf(subject), [stream = ""] = names;
      const body = message.payload().slice();
      const answer = (): Promise<void> => this.#answer(subject, operation, names, body, asker);
      const done = (this.#latest.get(stream)?.then(answer) ?? Promise.resolve().then(answer))
        .finally(() => this.#latest.get(stream) === done && this.#latest.delete(stream));
      this.#latest.set(stream, done);
      origin.hold(done);
    }
  }

  async idle(): Promise<void> {
    await Promise.all(this.#latest.values());
  }

  async #answer(
    subject: string,
    operation: Operation,
    names: string[],
    body: Uint8Array,
    asker: Asker | undefined,
  ): Promise<void> {
    const site = this.#site, type = `io.nats.jetstream.api.v1.${operation.type}_response`;
    let answer: Json;
    try {
      answer = await operation.run({ site, catalog: this.#catalog, names, body });
    } catch (error) {
      site.account.errors++;
      answer = { error: error instanceof ApiError ? error : this.#explain(subject, error) };
    }
    site.account.requests++;
    const response = JSON.stringify({ type, ...answer });
    if (asker) site.answers.send(asker, response);
    // A stored message is not for all who may hear of the API's use.
    if (answer.message) return;
    site.advise("request", {
      server: site.name,
      subject,
      request: utf8Decoder.decode(body),
      response,
    });
  }

  #explain(subject: string, error: unknown): ApiError {
    this.#site.logger.error("Could not do what a JetStream client asked", {
      subject,
      error: describe(error),
    });
    return failure(10051, describe(error));
  }
}

function operationOf(subject: string): [Operation, names: string[]] {
  const tokens = subject.slice(API_PREFIX.length).split(".");
  for (let length = 1; length <= 3; length++) {
    const operation = OPERATIONS.get(tokens.slice(0, length).join(".")),
      names = tokens.slice(length);
    const [least, most] = operation?.names ?? [];
    if (names.length >= least! && names.length <= most!) return [operation!, names];
  }
  const run = (): never => {
    throw badRequest(10003, `this server does not support ${subject}`);
  };
  return [{ type: "error", names: [0, 0], run }, []];
}
