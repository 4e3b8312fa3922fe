import { Block, free } from "../../core/message/block.ts";
import { MessageList } from "../../core/message/message_list.ts";
import { NO_TEXT, type WireText } from "../../core/message/text.ts";

const RUN_BYTES = 64 << 10;

export interface Recipient {
  /** The messages are borrowed. */
  send(messages: MessageList): void;
}

/** Gathers the messages that JetStream makes into runs. Write each part in order, and mark its end. */
export class Outlet {
  #block = new Block(RUN_BYTES);
  readonly #messages = new MessageList(512);
  readonly #view = this.#messages.view;
  #recipient: Recipient | undefined = undefined;

  /** Begins a message of up to `bytes`. */
  begin(recipient: Recipient, bytes: number): Block {
    const isFull = this.#block.room < bytes + 2 || this.#messages.isFull;
    if (isFull || recipient !== this.#recipient) this.flush();
    const block = this.#block;
    this.#recipient = recipient;
    block.regrow(bytes + 2);
    this.#view.subjectStart = block.length;
    return block;
  }

  endSubject(): void {
    this.#view.subjectEnd = this.#view.replyStart = this.#block.length;
  }

  endReply(): void {
    this.#view.replyEnd = this.#view.headerStart = this.#block.length;
  }

  endHeaders(): void {
    this.#view.payloadStart = this.#block.length;
  }

  endPayload(): void {
    const messages = this.#messages;
    this.#view.payloadEnd = this.#block.length;
    this.#block.putLineEnd();
    messages.put(messages.count++, this.#view);
  }

  /** Adds a message that is only headers. */
  status(
    recipient: Recipient,
    subject: WireText,
    headers: Uint8Array,
    reply: WireText = NO_TEXT,
  ): void {
    const block = this.begin(recipient, subject.length + reply.length + headers.length);
    block.putWire(subject);
    this.endSubject();
    block.putWire(reply);
    this.endReply();
    block.putBytes(headers);
    this.endHeaders();
    this.endPayload();
  }

  flush(): void {
    const messages = this.#messages, block = this.#block, recipient = this.#recipient;
    this.#recipient = undefined;
    if (messages.count === 0) return;
    this.#view.point(block.bytes, block.words);
    try {
      recipient!.send(messages);
    } finally {
      messages.count = block.length = 0;
    }
    if (block.room <= 4 * RUN_BYTES) return;
    free(block.bytes);
    this.#block = new Block(RUN_BYTES);
  }
}
