import { badRequest, failure, outOfResources } from "./errors.ts";
import type { StreamLosses } from "./stats.ts";

export const MAX_STREAMS = 10_000, MAX_CONSUMERS = 100_000, MAX_PULLS = 100_000;
/** What each takes in memory, besides its config and what grows with its messages. */
export const STREAM_BYTES = 24 << 10, CONSUMER_BYTES = 2 << 10, PULL_BYTES = 1 << 10;
export const ID_BYTES = 160;

type StorageKind = "file" | "memory";

/** The room for messages in one kind of storage. */
export class Pool {
  readonly maxBytes: number;
  /** The option that sets that. */
  readonly option: string;
  usedBytes = 0;
  /** The sum of the streams' own limits. */
  reservedBytes = 0;
  /** What the streams without a limit hold. */
  unreservedBytes = 0;

  constructor(maxBytes: number, option: string) {
    this.maxBytes = maxBytes;
    this.option = option;
  }

  hasRoomFor(bytes: number): boolean {
    return this.reservedBytes + this.unreservedBytes + bytes <= this.maxBytes;
  }
}

interface AccountLimits {
  readonly maxBytes: number;
  readonly maxMemory: number;
  readonly bookkeepingBytes: number;
  readonly maxUnsyncedBytes: number;
}

/** Adds up what all streams and consumers use, and refuses what there is no room for. */
export class Account {
  readonly pools: Record<StorageKind, Pool>;
  readonly limits: AccountLimits;
  streams = 0;
  consumers = 0;
  pulls = 0;
  /** The memory of all that is known about the streams and consumers. */
  bookkeepingBytes = 0;
  unsyncedBytes = 0;
  requests = 0;
  errors = 0;
  /** Those of the streams that have been deleted. */
  readonly pastLosses: StreamLosses = { dropped: 0, refused: 0, failed: 0, damaged: 0, missed: 0 };

  constructor(limits: AccountLimits) {
    this.limits = limits;
    this.pools = {
      file: new Pool(limits.maxBytes, "jetstream.maxBytes"),
      memory: new Pool(limits.maxMemory, "jetstream.maxMemory"),
    };
  }

  get isShortOfMemory(): boolean {
    return this.bookkeepingBytes + PULL_BYTES * this.pulls > this.limits.bookkeepingBytes;
  }

  get hasRoomForPull(): boolean {
    return this.pulls < MAX_PULLS && !this.isShortOfMemory;
  }

  checkNewStream(): void {
    if (this.streams >= MAX_STREAMS) throw badRequest(10027, "maximum number of streams reached");
    if (this.isShortOfMemory) throw outOfResources("limits.memory");
  }

  checkNewConsumer(): void {
    if (this.consumers >= MAX_CONSUMERS) throw badRequest(10026, "maximum consumers limit reached");
    if (this.isShortOfMemory) throw outOfResources("limits.memory");
  }

  /** `freedBytes` is what the stream holds now without a reservation. */
  checkReservation(storage: StorageKind, bytes: number, freedBytes: number = 0): void {
    if (bytes <= 0 || this.pools[storage].hasRoomFor(bytes - freedBytes)) return;
    throw storage === "file"
      ? failure(10047, "insufficient storage resources available")
      : failure(10028, "insufficient memory resources available");
  }
}
