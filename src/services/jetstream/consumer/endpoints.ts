// The subjects on which a consumer is pulled, acknowledged and told that its client keeps up.
import { MessageList, type Run } from "../../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../../core/message/message_view.ts";
import { utf8Decoder, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import { readDuration } from "../headers.ts";
import { NANOS_PER_MS } from "../json.ts";
import type { Site } from "../site.ts";
import type { Consumer } from "./consumer.ts";
import { Destination } from "./destination.ts";
import { Pulls } from "./pulls.ts";
import { Push } from "./push.ts";

/** "+ACK" as one word. */
const ACK = 0x4b43412b;
/** With this many acknowledgements waiting for the disk, their sender waits too. */
const MAX_UNCONFIRMED = 16_384;

/** Takes the messages on some of JetStream's subjects. */
export interface Endpoint {
  take(run: Run, origin: Origin): void;
}

export class ConsumerEndpoints {
  /** Not set if it takes no acknowledgements. */
  readonly acks: Endpoint | undefined;
  readonly pulls: Endpoint = { take: (run, origin) => this.#takePulls(run, origin) };
  readonly flow: Endpoint = { take: (run) => this.#takeFlow(run) };

  readonly #site: Site;
  readonly #consumer: Consumer;
  #unconfirmed = 0;

  constructor(site: Site, consumer: Consumer) {
    this.#site = site;
    this.#consumer = consumer;
    if (consumer.config.ack_policy === "none") return;
    this.acks = { take: (run, origin) => this.#takeAcks(run, origin) };
  }

  #takePulls({ messages, from, to }: Run, origin: Origin): void {
    const { storage } = this.#consumer.stream;
    for (let i = from; i < to; i++) {
      const message = messages.at(i), body = message.payload();
      if (!message.hasReply) continue;
      // One who will not wait should still see what was published before it asked.
      if (storage.pendingBytes > 0 && /"no_wait":\s*true/.test(utf8Decoder.decode(body))) {
        const reply = message.reply(), copy = body.slice();
        origin.hold(storage.settled().then(() => this.#pull(reply, copy, origin)));
      } else this.#pull(message.reply(), body, origin);
    }
  }

  #pull(reply: WireText, body: Uint8Array, origin: Origin): void {
    const consumer = this.#consumer, { demand } = consumer;
    if (consumer.isClosed || !(demand instanceof Pulls)) {
      const why = consumer.isClosed ? "Deleted" : "is push based";
      new Destination(this.#site, reply, origin, () => {}).status(`409 Consumer ${why}`);
    } else {
      this.#site.attempt(consumer.stream.name, () => demand.add(reply, body, origin));
      consumer.noteActivity();
      consumer.wake();
    }
    this.#site.outlet.flush();
  }

  #takeFlow({ messages, from, to }: Run): void {
    const { demand } = this.#consumer;
    if (!(demand instanceof Push)) return;
    for (let i = from; i < to; i++) demand.confirm(messages.at(i).subject());
    this.#consumer.wake();
    this.#site.outlet.flush();
  }

  #takeAcks({ messages, from, to }: Run, origin: Origin): void {
    const consumer = this.#consumer,
      { ledger, cursor, deliveries } = consumer,
      now = consumer.now();
    const replies: WireText[] = [];
    for (let i = from; i < to; i++) {
      const message = messages.at(i), offset = deliveries.offsetIn(message);
      // A crash has undone its delivery, so it will come again, and must not be confirmed.
      if (offset === 0 || offset > cursor.delivered) continue;
      const size = message.payloadEnd - message.payloadStart;
      if (
        size === 0 || (size === 4 && message.words.getInt32(message.payloadStart, true) === ACK)
      ) {
        ledger.acknowledge(offset, now);
      } else if (!this.#takeOther(message, offset, now, origin)) continue;
      if (message.hasReply) replies.push(message.reply());
    }
    consumer.acknowledgedAt = now;
    consumer.noteActivity();
    consumer.wake();
    if (replies.length > 0) this.#confirm(replies, origin);
  }

  /** False if its reply subject is not for a confirmation. */
  #takeOther(message: MessageView, offset: number, now: number, origin: Origin): boolean {
    const { ledger } = this.#consumer, text = utf8Decoder.decode(message.payload());
    const [, verb, rest = ""] = /^(\+OK|\+NXT|\+WPI|\+TERM|-NAK)\s*(.*)/s.exec(text) ?? [];
    if (verb === "+OK" || verb === "+NXT") ledger.acknowledge(offset, now);
    else if (verb === "+WPI") ledger.extend(offset, now);
    else if (verb === "+TERM") ledger.terminate(offset, rest.trim() || undefined);
    else if (verb === "-NAK") ledger.decline(offset, now, delayIn(rest.trim()));
    if (verb === "+NXT" && message.hasReply) {
      this.#pull(message.reply(), message.payload().subarray(verb.length), origin);
    }
    return verb !== undefined && verb !== "+NXT";
  }

  /** Any answer counts as a confirmation, so there is none if the disk fails. */
  #confirm(replies: WireText[], origin: Origin): void {
    const { broker } = this.#site;
    this.#unconfirmed += replies.length;
    const done = this.#consumer.stream.journal.sync().then(() => {
      for (const reply of replies) broker.answer(MessageList.of(composeMessage(reply, "")), origin);
    }, () => {}).finally(() => this.#unconfirmed -= replies.length);
    if (this.#unconfirmed > MAX_UNCONFIRMED) origin.hold(done);
  }
}

/** In milliseconds. What cannot be read is no delay, as in nats-server. */
function delayIn(text: string): number {
  const nanos = /^\{.*"delay"\s*:\s*(\d+(?:\.\d+)?(?:e\+?\d+)?)/is.exec(text)?.[1];
  return Math.min(
    nanos ? Number(nanos) / NANOS_PER_MS : readDuration(text) || 0,
    Number.MAX_SAFE_INTEGER,
  );
}
