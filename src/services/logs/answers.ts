import type { Broker } from "../../core/broker/broker.ts";
import { Block, free, wordsOf } from "../../core/message/block.ts";
import type { RelayError } from "../../core/message/errors.ts";
import { MessageList } from "../../core/message/message_list.ts";
import { composeMessage } from "../../core/message/message_view.ts";
import { utf8Encoder } from "../../core/message/text.ts";
import { INTERNAL } from "../../core/registry/origin.ts";
import { encodeRefusal } from "../../protocols/nats/wire/refusal.ts";
import type { Answerer, Asker, Receipt } from "./receipt.ts";

/** What follows the opening of an acknowledgement, with the largest offset. */
const MAX_ACK_END_BYTES = 40;
const RUN_BYTES = 64 << 10;

/** Sends the logs' answers. Acknowledgements gather as runs, until `flush`. */
export class Answers implements Answerer {
  readonly #broker: Broker;
  readonly #domain: string | undefined;
  readonly #block = new Block(RUN_BYTES);
  readonly #acks = new MessageList(512);
  #origin = INTERNAL;
  /** How the last log's acknowledgements begin. */
  #opening = this.#block.words;
  #openingFor = "";

  constructor(broker: Broker, domain?: string) {
    this.#broker = broker;
    this.#domain = domain;
  }

  /** Sends a JetStream PubAck. */
  acknowledge(receipt: Receipt, start: number, end: number, offset: number, isNew: boolean): void {
    const block = this.#block, acks = this.#acks, ack = acks.view, { log } = receipt;
    if (log !== this.#openingFor) {
      const fields = JSON.stringify({ stream: log, domain: this.#domain }).slice(0, -1);
      this.#opening = wordsOf(utf8Encoder.encode(`${fields},"seq":`));
      this.#openingFor = log;
    }
    const bytes = end - start + this.#opening.byteLength + MAX_ACK_END_BYTES;
    if (block.room < bytes || acks.isFull || receipt.origin !== this.#origin) this.flush();
    this.#origin = receipt.origin;
    block.grow(bytes);
    ack.point(block.bytes, block.words);
    ack.subjectStart = block.length;
    block.putRange(receipt.words, start, end);
    ack.subjectEnd = ack.headerStart = ack.payloadStart = block.length;
    block.putRange(this.#opening, 0, this.#opening.byteLength);
    block.putLongDecimal(offset);
    block.putWire(isNew ? "}" : ',"duplicate":true}');
    ack.payloadEnd = block.length;
    block.putLineEnd();
    acks.put(acks.count++, ack);
  }

  refuse(asker: Asker, error: RelayError, details: Record<string, number> = {}): void {
    this.send(asker, encodeRefusal(error, details));
  }

  send({ origin, reply }: Asker, body: string | Uint8Array): void {
    this.flush();
    const answer = composeMessage(reply, body);
    this.#broker.answer(MessageList.of(answer), origin);
    free(answer.bytes);
  }

  flush(): void {
    if (this.#acks.count > 0) this.#broker.answer(this.#acks, this.#origin);
    this.#acks.count = this.#block.length = 0;
    this.#origin = INTERNAL;
  }
}
