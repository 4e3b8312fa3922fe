import type { MessageList } from "../../../core/message/message_list.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Clock } from "../../../io/storage/clock.ts";
import { copyOf, MAX_POINTS, type Payload, type Reading, readingOf } from "./payload.ts";
import type { Stored } from "./stored.ts";

const MAX_WATCHES = 4;
export const MAX_LIVE_MESSAGES = 20;
/** A page renews its watch each time that it refreshes. */
const LEASE_MS = 10_000;

interface Arrival extends Payload {
  readonly time: number;
}

/** What has come on one subject since a page began to look at it. */
export class Watch {
  /** The oldest first. */
  readonly messages: Arrival[] = [];
  /** What logs held, by the plot that asked. They are read once, and live messages follow on. */
  readonly stored: Map<string, Promise<Stored>> = new Map();
  renewedAt = 0;

  readonly #clock: Clock;
  readonly #readings: Reading[] = [];
  #unread = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  takeAll(messages: MessageList, from: number, to: number): void {
    for (let i = Math.max(from, to - MAX_LIVE_MESSAGES); i < to; i++) this.take(messages.at(i));
  }

  take(message: MessageView): void {
    this.messages.push({ time: this.#clock.wall(), ...copyOf(message.payload()) });
    if (this.messages.length > MAX_LIVE_MESSAGES) this.messages.shift();
    this.#unread++;
  }

  /** Bodies are parsed here, off the way of a message, so a flood is plotted in samples. */
  readings(): readonly Reading[] {
    const { messages } = this, all = this.#readings;
    for (const message of messages.slice(Math.max(0, messages.length - this.#unread))) {
      const reading = readingOf(message.time, message);
      if (reading) all.push(reading);
    }
    this.#unread = 0;
    all.splice(0, all.length - MAX_POINTS);
    return all;
  }
}

/** The subjects that pages are looking at. One more than the limit ends the stalest. */
export class Watches {
  readonly #clock: Clock;
  readonly #all = new Map<WireText, Watch>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of(subject: WireText): Watch | undefined {
    return this.#all.size === 0 ? undefined : this.#all.get(subject);
  }

  renew(subject: WireText): Watch {
    const all = this.#all, watch = all.get(subject) ?? new Watch(this.#clock);
    all.delete(subject);
    if (all.size === MAX_WATCHES) all.delete(all.keys().next().value!);
    all.set(subject, watch);
    watch.renewedAt = this.#clock.elapsed();
    return watch;
  }

  expire(now: number): void {
    for (const [subject, { renewedAt }] of this.#all) {
      if (now - renewedAt > LEASE_MS) this.#all.delete(subject);
    }
  }
}
