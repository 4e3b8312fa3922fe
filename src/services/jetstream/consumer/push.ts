import { toWire, type WireText } from "../../../core/message/text.ts";
import { NANOS_PER_MS } from "../json.ts";
import type { Site } from "../site.ts";
import type { Demand, Supply } from "./demand.ts";
import { Destination } from "./destination.ts";

/** With flow control, this much may be unconfirmed at first. It doubles with each confirmation. */
const FIRST_WINDOW_BYTES = 2 << 20, MAX_WINDOW_BYTES = 32 << 20;

/** Sends a push consumer's messages for as long as someone listens, with heartbeats and flow control. */
export class Push implements Demand {
  isPresent = false;

  readonly #supply: Supply;
  readonly #destination: Destination;
  readonly #watch: Disposable;
  readonly #heartbeatMs: number;
  #heartbeatAt = Infinity;
  readonly #flowPrefix: WireText;
  #windowBytes: number;
  #unconfirmedBytes = 0;
  /** The request that the client has yet to answer, and how much that will confirm. */
  #asked: { reply: WireText; bytes: number } | undefined;
  #requests = 0;

  /** `onPresence` is called when the first subscriber has come, or the last has gone. */
  constructor(site: Site, supply: Supply, flowPrefix: WireText, onPresence: () => void) {
    const { deliver_subject, idle_heartbeat = Infinity, flow_control } = supply.config;
    const subject = toWire(deliver_subject!);
    this.#supply = supply;
    this.#destination = new Destination(site, subject, undefined, () => supply.wake());
    this.#heartbeatMs = idle_heartbeat / NANOS_PER_MS;
    this.#flowPrefix = flowPrefix;
    this.#windowBytes = flow_control ? FIRST_WINDOW_BYTES : Infinity;
    this.#watch = site.watchInterest(subject, () => this.#look() && onPresence());
    this.#look();
  }

  get isIdle(): boolean {
    return !this.isOpen();
  }

  /** The client has answered a request of flow control. */
  confirm(reply: WireText): void {
    if (reply !== this.#asked?.reply) return;
    this.#unconfirmedBytes -= this.#asked.bytes;
    this.#windowBytes = Math.min(2 * this.#windowBytes, MAX_WINDOW_BYTES);
    this.#asked = undefined;
    this.#askIfDue();
  }

  isOpen(): boolean {
    return this.isPresent && !this.#destination.isHeld &&
      this.#unconfirmedBytes <= this.#windowBytes;
  }

  claim(bytes: number): Destination {
    if (this.#windowBytes < Infinity) this.#unconfirmedBytes += bytes;
    return this.#destination;
  }

  sent(now: number): void {
    this.#heartbeatAt = now + this.#heartbeatMs;
    this.#askIfDue();
  }

  rest(): void {}

  tick(now: number): number {
    if (!this.isPresent) return Infinity;
    if (now < this.#heartbeatAt) return this.#heartbeatAt;
    const stalled = this.#asked && { "Nats-Consumer-Stalled": this.#asked.reply };
    this.#destination.status("100 Idle Heartbeat", { ...this.#supply.progress(), ...stalled });
    return this.#heartbeatAt = now + this.#heartbeatMs;
  }

  close(status?: string): void {
    if (status && this.isPresent) this.#destination.status(status);
    this.#watch[Symbol.dispose]();
  }

  /** True if that has changed. */
  #look(): boolean {
    const isPresent = this.#destination.hasSubscriber(
      toWire(this.#supply.config.deliver_group ?? ""),
    );
    if (isPresent === this.isPresent) return false;
    this.isPresent = isPresent;
    this.#unconfirmedBytes = 0;
    this.#asked = undefined;
    this.#heartbeatAt = this.#supply.now() + this.#heartbeatMs;
    if (isPresent) this.#supply.tickAt(this.#heartbeatAt);
    return true;
  }

  #askIfDue(): void {
    if (this.#asked || this.#unconfirmedBytes <= this.#windowBytes / 2) return;
    const reply = this.#flowPrefix + ++this.#requests as WireText;
    this.#asked = { reply, bytes: this.#unconfirmedBytes };
    this.#destination.status("100 FlowControl Request", undefined, reply);
  }
}
