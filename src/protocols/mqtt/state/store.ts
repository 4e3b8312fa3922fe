import type { Broker } from "../../../core/broker/broker.ts";
import type { LogFields } from "../../../core/logger.ts";
import type { Run } from "../../../core/message/message_list.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { MqttLosses } from "../stats.ts";
import { EVENT } from "./events.ts";
import type { Journal } from "./journal.ts";
import { pack } from "./packed.ts";

export interface MqttLimits {
  readonly maxSessions: number;
  readonly maxQueued: number;
  readonly maxQueuedBytes: number;
  readonly maxRetainedBytes: number;
  /** In milliseconds. */
  readonly maxSessionExpiry?: number;
  readonly maxKeepAlive?: number;
}

/** What the objects around some queued messages take, beside their bytes. */
export const OVERHEAD_BYTES = 100;

/** A copy of a run, which all the queues that hold it share. */
export interface Kept {
  readonly id: number;
  readonly packed: WireText;
  readonly count: number;
  readonly time: number;
  holders: number;
  /** The rewrite of the journal in which it was last written. */
  generation: number;
}

const WARNINGS: Record<keyof MqttLosses, string | undefined> = {
  dropped: "Dropped MQTT messages at a limit",
  abandoned: "Gave up messages that an MQTT client had not acknowledged",
  unmapped: "Kept a message from an MQTT client: no topic maps to its subject",
  oversized: "Kept a message from an MQTT client: it is over the client's maximum packet size",
  expired: undefined,
};

/** What all sessions share: their memory, their clock and, with a data directory, their journal. */
export class Store {
  readonly broker: Broker;
  readonly limits: MqttLimits;
  readonly journal: Journal | undefined;
  readonly losses: MqttLosses = { dropped: 0, expired: 0, abandoned: 0, unmapped: 0, oversized: 0 };
  /** Queued messages, unreleased packet ids, persistent sessions and their parked subscriptions. */
  bytes = 0;
  generation = 1;
  lastId = 0;

  #last: { run: Run; kept: Kept } | undefined;

  constructor(broker: Broker, limits: MqttLimits, journal: Journal | undefined) {
    this.broker = broker;
    this.limits = limits;
    this.journal = journal;
  }

  now(): number {
    return this.journal?.now() ?? performance.now();
  }

  get isFull(): boolean {
    return this.bytes >= this.limits.maxQueuedBytes;
  }

  /** For how many of these seconds a session may outlast its connection. */
  allowedExpiry(expiryS: number): number {
    return Math.min(expiryS, Math.ceil((this.limits.maxSessionExpiry ?? Infinity) / 1000));
  }

  /** The same copy serves a whole fan-out. It is written to the journal at once if it `isStored`. */
  keep(run: Run, ageMs: number, isStored: boolean): Kept {
    if (this.#last?.run === run) return this.#last.kept;
    if (!this.#last) queueMicrotask(() => this.#last = undefined);
    const bytes = pack(run), packed = readWire(bytes, 0, bytes.length), time = this.now() - ageMs;
    const kept = { id: ++this.lastId, packed, count: run.count, time, holders: 0, generation: 0 };
    this.#last = { run, kept };
    if (isStored) this.save(kept, bytes);
    return kept;
  }

  /** A queue may hold three times what is still free, so one that is never read leaves room for others. */
  hasRoom(queueBytes: number, run: Run): boolean {
    const freeBytes = this.limits.maxQueuedBytes - this.bytes;
    const isShared = this.#last?.run === run && this.#last.kept.holders > 0;
    const bytes = OVERHEAD_BYTES + (isShared ? 0 : run.addressBytes + run.bodyBytes);
    return bytes <= freeBytes && queueBytes <= 3 * freeBytes;
  }

  hold(kept: Kept): void {
    this.bytes += OVERHEAD_BYTES + (kept.holders++ === 0 ? kept.packed.length : 0);
  }

  release(kept: Kept): void {
    this.bytes -= OVERHEAD_BYTES + (--kept.holders === 0 ? kept.packed.length : 0);
  }

  /** Call before an event that names it. */
  save(kept: Kept, packed: WireText | Uint8Array = kept.packed): void {
    if (kept.generation === this.generation) return;
    kept.generation = this.generation;
    this.journal?.write(EVENT.MESSAGES, [kept.id, kept.count, kept.time], packed);
  }

  /** Makes the sender of what was just written wait for the disk. */
  confirm(origin: Origin): void {
    const { journal } = this, congestion = journal?.congestion;
    journal?.confirm(origin.confirmation);
    if (congestion) origin.hold(congestion);
  }

  lose(kind: keyof MqttLosses, messages: number, fields: LogFields = {}): void {
    const warning = WARNINGS[kind];
    this.losses[kind] += messages;
    if (warning && messages > 0) this.broker.logger.warn(warning, { ...fields, messages });
  }
}
