import { expandEnvelope, type Expansion } from "../core/message/batch/expansion.ts";
import {
  type Codec,
  type EnvelopeHeader,
  inspectEnvelope,
  isEnvelope,
} from "../core/message/batch/format.ts";
import { RelayError } from "../core/message/errors.ts";
import type { MessageView } from "../core/message/message_view.ts";
import { fromWire, printable, type WireText } from "../core/message/text.ts";
import type { ParsedMessage } from "../protocols/nats/wire/message_line.ts";
import type { Endpoint } from "./dial.ts";
import { ReconnectingSender, type SenderListener } from "./reconnecting_sender.ts";
import type { Settings } from "./settings.ts";

/** A few bytes of input can be this much work, after which the event loop gets a turn. */
const BREATHE_AFTER_BYTES = 256 << 10;

/** The client's end of one SUB. No method throws. */
export interface Receiver {
  readonly filter: WireText;
  /** Empty outside a queue group. */
  readonly queue: WireText;
  /** How many more messages it wants, which may be Infinity. */
  readonly remaining: number;
  /** `view` is borrowed. */
  receive(view: MessageView, codec?: Codec): void;
  /** Something that was meant for it could not be read. */
  report(error: RelayError): void;
  /** The connection broke, and the subscription will be made again on the next. */
  onBreak?(cause: RelayError): void;
  /** It gets no more. Without a cause, that was asked for. */
  end(cause?: RelayError): void;
}

/** Keeps the server's subscriptions in step with the client's, and hands out what arrives. */
export class Dispatcher implements SenderListener {
  readonly sender: ReconnectingSender;
  readonly receivers: Map<number, Receiver> = new Map();
  /** Told of a publish that the server forbade. True means that a caller got the error. */
  onDenied: (subject: string, error: RelayError) => boolean = () => false;
  onResend: (reply: WireText) => void = () => {};
  #lastSid = 0;
  #expandedBytes = 0;

  constructor(endpoints: readonly Endpoint[], settings: Settings) {
    this.sender = new ReconnectingSender(endpoints, settings, this);
  }

  /** Subscribes, and gives the subscription's id. */
  add(receiver: Receiver): number {
    this.sender.checkOpen();
    const sid = ++this.#lastSid;
    this.receivers.set(sid, receiver);
    this.#subscribe(sid, receiver);
    return sid;
  }

  /** Asks the server for no more. What is on its way is still delivered. */
  mute(sid: number): void {
    this.sender.sendControl(`UNSUB ${sid}\r\n`);
  }

  remove(sid: number): void {
    if (this.receivers.delete(sid)) this.mute(sid);
  }

  onConnect(): void {
    for (const [sid, receiver] of this.receivers) this.#subscribe(sid, receiver);
  }

  onMessage(view: ParsedMessage): void {
    const receiver = this.receivers.get(view.sid);
    if (receiver === undefined) return;
    if (isEnvelope(view) && this.sender.takesEnvelopes) this.#expand(view.payload(), receiver);
    else receiver.receive(view);
  }

  onRefusal(text: string): void {
    const denied = /^permissions violation for (\w+) to "(.*?)"(?: using queue "(.*)")?$/i.exec(
      text,
    );
    const code = /^permissions/i.test(text)
      ? "permission_denied"
      : /^invalid batch/i.test(text)
      ? "bad_batch"
      : "server_error";
    const remedy = /^permissions violation for subscription to "_INBOX\./i.test(text)
      ? '. Answers and acknowledgements arrive there, so let this user subscribe to "_INBOX.>"'
      : "";
    const error = new RelayError(code, `The server refused something: ${printable(text)}${remedy}`);
    if (!denied) return this.sender.report(error);
    const [, action, subject, queue = ""] = denied;
    const handled = action.toLowerCase() === "publish"
      ? this.onDenied(subject, error)
      : this.#endDenied(subject, queue, error);
    if (!handled) this.sender.report(error);
  }

  onBreak(cause: RelayError): void {
    for (const receiver of this.receivers.values()) receiver.onBreak?.(cause);
  }

  onEnd(cause: RelayError | undefined): void {
    for (const receiver of this.receivers.values()) receiver.end(cause);
  }

  #subscribe(sid: number, { filter, queue, remaining }: Receiver): void {
    const limit = remaining < 2 ** 31 ? `UNSUB ${sid} ${remaining}\r\n` : "";
    this.sender.sendControl(`SUB ${filter}${queue && " "}${queue} ${sid}\r\n${limit}`);
  }

  #endDenied(filter: string, queue: string, error: RelayError): boolean {
    const denied = [...this.receivers.values()]
      .filter((one) => fromWire(one.filter) === filter && fromWire(one.queue) === queue);
    for (const receiver of denied) receiver.end(error);
    return denied.length > 0;
  }

  #expand(envelope: Uint8Array, receiver: Receiver): void {
    let header: EnvelopeHeader, expansion: Expansion;
    try {
      header = inspectEnvelope(envelope);
      expansion = expandEnvelope(envelope, header);
    } catch (error) {
      this.sender.connection?.breathe();
      return receiver.report(error as RelayError);
    }
    expansion.forEach((view) => receiver.receive(view, header.codec));
    if ((this.#expandedBytes += expansion.spelledOutBytes) < BREATHE_AFTER_BYTES) return;
    this.#expandedBytes = 0;
    this.sender.connection?.breathe();
  }
}
