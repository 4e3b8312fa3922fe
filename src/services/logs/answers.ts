import { Block, wordsOf } from "../../core/message/block.ts";
import type { RelayError } from "../../core/message/errors.ts";
import { composeMessage, MessageView } from "../../core/message/message_view.ts";
import { utf8Encoder, type WireText } from "../../core/message/text.ts";
import type { Registry } from "../../core/registry/registry.ts";
import { INTERNAL, type Origin } from "../../core/registry/subscriber.ts";
import { encodeRefusal } from "../../protocols/nats/wire/refusal.ts";
import type { Receipt } from "./receipt.ts";

/** Who wants an answer, and where. */
export interface Asker {
  readonly origin: Origin;
  readonly reply: WireText;
}

/** The uplink sends nothing from a remote origin, and the askers are all on this side of it. */
const STAYS_HERE: Origin = { ...INTERNAL, isRemote: true };

/** The JSON of an acknowledgement, with a name of 64 characters and the largest offset. */
const MAX_ACK_BYTES = 128;

/** Sends the logs' answers. They reach no log, rollup or uplink, so that none can feed on them. */
export class Answers {
  readonly #registry: Registry;
  readonly #block = new Block(256);
  readonly #ack = new MessageView();
  /** How the last log's acknowledgements begin. */
  #opening = this.#block.words;
  #openingFor = "";

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  /** Sends a JetStream PubAck. A log's name needs no escaping. */
  acknowledge(receipt: Receipt, log: string, offset: number, duplicate: boolean): void {
    const block = this.#block, ack = this.#ack;
    block.length = 0;
    receipt.putReply(block);
    block.grow(MAX_ACK_BYTES);
    ack.point(block.bytes, block.words);
    ack.subjectEnd = ack.replyStart = ack.replyEnd = block.length;
    ack.headerStart = ack.payloadStart = block.length;
    if (log !== this.#openingFor) {
      this.#opening = wordsOf(utf8Encoder.encode(`{"stream":"${log}","seq":`));
      this.#openingFor = log;
    }
    block.putRun(this.#opening, 0, this.#opening.byteLength);
    if (offset < 2 ** 31) block.putDecimal(offset);
    else block.putWire(String(offset));
    block.putWire(duplicate ? ',"duplicate":true}' : "}");
    ack.payloadEnd = block.length;
    block.putLineEnd();
    this.#deliver(ack, receipt.origin);
  }

  refuse(asker: Asker, error: RelayError, details: Record<string, number> = {}): void {
    this.send(asker, encodeRefusal(error, details));
  }

  send({ origin, reply }: Asker, body: string | Uint8Array): void {
    this.#deliver(composeMessage(reply, body), origin);
  }

  #deliver(answer: MessageView, origin: Origin): void {
    // Each reply subject is used once, so routing it would only churn the route cache.
    if (origin.answer?.(answer)) return;
    this.#registry.dispatch({ ...this.#registry.route(answer), taps: [] }, answer, STAYS_HERE);
  }
}
