import { CODECS } from "../core/message/batch/format.ts";
import { RelayError } from "../core/message/errors.ts";
import type { MessageView } from "../core/message/message_view.ts";
import type { WireText } from "../core/message/text.ts";
import { type Acknowledger, EnvelopeHolder, FrameHolder, type Holder } from "./batch_holders.ts";
import { warnOfUnknown } from "./call_options.ts";
import { explainUnstored, readAck } from "./log_api.ts";
import { republish } from "./publish_encoder.ts";
import type { ReconnectingSender } from "./reconnecting_sender.ts";
import type { Requests } from "./requests.ts";
import { checkDelay, invalidOption } from "./settings.ts";
import type { Batch, BatchOptions, Payload, PublishOptions } from "./types.ts";

const ACK_TIMEOUT_MS = 30_000;

/** The writer of one `withBatch` call. What it holds is in nobody else's way. */
export class BatchScope implements Batch {
  readonly #sender: ReconnectingSender;
  readonly #holder: Holder;
  readonly #acks: Acknowledgements | undefined;
  #ended = false;

  constructor(sender: ReconnectingSender, requests: Requests, options: BatchOptions) {
    const { compression, durable = false, timeoutMs = ACK_TIMEOUT_MS } = options;
    if (!CODECS.includes(compression)) throw invalidOption("compression", 'use "zstd" or "gzip"');
    checkDelay("timeoutMs", timeoutMs);
    sender.checkOpen();
    this.#sender = sender;
    this.#acks = durable ? new Acknowledgements(sender, requests, timeoutMs) : undefined;
    this.#holder = compression || durable
      ? new EnvelopeHolder(sender, compression, this.#acks)
      : new FrameHolder(sender);
  }

  publish(subject: string, data: Payload = "", options?: PublishOptions): void {
    if (this.#ended) throw batchEnded();
    warnOfUnknown("batch.publish", options);
    const sender = this.#sender, { encoder } = sender;
    encoder.check(subject, data, options, sender.maxPayload);
    // What is held counts now, so that handing it over can never be refused.
    if (!sender.hasRoom(this.#holder.heldBytes + encoder.frameBytes)) this.release();
    sender.checkRoom(encoder.frameBytes);
    this.#holder.add(encoder, data);
  }

  async flush(): Promise<void> {
    if (this.#ended) throw batchEnded();
    await this.#send();
  }

  /** Hands over what is held, without waiting. */
  release(): void {
    this.#holder.release();
  }

  end(): Promise<void> {
    this.#ended = true;
    return this.#send();
  }

  async #send(): Promise<void> {
    this.release();
    await (this.#acks ? this.#acks.all() : this.#sender.sent());
  }
}

function batchEnded(): RelayError {
  const message = "This batch's scope has ended. Await all its writes inside withBatch's callback";
  return new RelayError("batch_ended", message);
}

/** The answers that a durable scope is waiting for. */
class Acknowledgements implements Acknowledger {
  readonly #sender: ReconnectingSender;
  readonly #requests: Requests;
  readonly #options: { timeoutMs: number };
  readonly #awaited = new Set<Promise<void>>();
  #failure: unknown;

  constructor(sender: ReconnectingSender, requests: Requests, timeoutMs: number) {
    this.#sender = sender;
    this.#requests = requests;
    this.#options = { timeoutMs };
  }

  checkRoom(count: number): void {
    this.#requests.checkRoom(count);
  }

  send(subject: string, message: MessageView): void {
    const send = (reply: WireText): void => republish(this.#sender, message, reply);
    const answered: Promise<void> = this.#requests
      .open<Uint8Array>(subject, this.#options, send, true)
      .then((answer) => void readAck(answer.data))
      .catch((error) => {
        this.#failure ??= explainUnstored(error, subject);
        // This cuts `all` short, or what was written after the break would wait out its timeout.
        if (error instanceof RelayError && error.code === "connection_lost") throw this.#failure;
      })
      .then(() => void this.#awaited.delete(answered));
    answered.catch(() => {}); // It may fail before anyone waits.
    this.#awaited.add(answered);
  }

  /** Rejects if any message of the scope so far is not stored. */
  async all(): Promise<void> {
    await Promise.all(this.#awaited);
    if (this.#failure) throw this.#failure;
  }
}
