import type { Run } from "../message/message_list.ts";
import type { WireText } from "../message/text.ts";

/** For one connection. Beyond this its oldest request can no longer be answered. */
export const MAX_REQUEST_BYTES = 4 << 20;
/** What a request takes beside its reply subject. */
const ENTRY_BYTES = 128;

/** How often, and for how long, a user may answer each request that it is sent. */
export interface ResponseRule {
  readonly max: number;
  readonly expiresMs: number;
}

/** The reply subjects that one connection has been sent, and may still publish on. */
export class OpenRequests {
  /** The oldest first. */
  readonly #open = new Map<WireText, { left: number; expiresAt: number }>();
  readonly #charge: (bytes: number) => boolean;
  #bytes = 0;

  /** `charge` counts memory that is taken, or with a negative size given back. False refuses it. */
  constructor(charge: (bytes: number) => boolean) {
    this.#charge = charge;
  }

  note({ messages, from, to }: Run, { max, expiresMs }: ResponseRule): void {
    const now = performance.now(), open = this.#open, oldest = open.keys();
    for (let i = from; i < to; i++) {
      const message = messages.at(i);
      if (!message.hasReply) continue;
      const reply = message.reply(), bytes = ENTRY_BYTES + reply.length;
      // As in nats-server, a subject that comes again starts anew.
      if (open.has(reply)) this.#forget(reply);
      while (this.#bytes + bytes > MAX_REQUEST_BYTES || !this.#charge(bytes)) {
        if (open.size === 0) return;
        this.#forget(oldest.next().value!);
      }
      this.#bytes += bytes;
      open.set(reply, { left: max, expiresAt: now + expiresMs });
    }
    for (const [reply, { expiresAt }] of open) {
      if (expiresAt > now) break;
      this.#forget(reply);
    }
  }

  /** How many more messages may be published on `subject`. */
  left(subject: WireText): number {
    const request = this.#open.get(subject);
    return request && performance.now() < request.expiresAt ? request.left : 0;
  }

  use(subject: WireText, count: number): void {
    const request = this.#open.get(subject);
    if (request && (request.left -= count) <= 0) this.#forget(subject);
  }

  clear(): void {
    this.#open.clear();
    this.#charge(-this.#bytes);
    this.#bytes = 0;
  }

  #forget(reply: WireText): void {
    const bytes = ENTRY_BYTES + reply.length;
    this.#open.delete(reply);
    this.#bytes -= bytes;
    this.#charge(-bytes);
  }
}
