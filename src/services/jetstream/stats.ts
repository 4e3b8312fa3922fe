/** One consumer's state. */
export interface ConsumerStats {
  /** Messages that it has yet to deliver for the first time. */
  lag: number;
  /** Messages that it has delivered, and that are not acknowledged. */
  unacknowledged: number;
  /** Those of them that it has delivered more than once. */
  redelivered: number;
  /** Deliveries since it was created. */
  delivered: number;
  /** Messages that were removed from the stream before it had settled them, since the relay started. */
  missed: number;
}

/** What streams did not keep, in messages since the relay started. */
export interface StreamLosses {
  /** Given up to a limit on their number, size or age. */
  dropped: number;
  /** Turned away. */
  refused: number;
  /** Taken, but not stored because the disk failed. */
  failed: number;
  /** Found damaged on disk. */
  damaged: number;
  /** Removed while a consumer, mirror or source was still owed them, once for each of those. */
  missed: number;
}

/** One stream's state. */
export interface StreamStats extends StreamLosses {
  /** Where its messages are. A log is one of the relay's config. */
  storage: "file" | "memory" | "log";
  /** Messages held now. */
  messages: number;
  /** What they count for in its limit. */
  bytes: number;
  /** The oldest message's sequence. */
  firstSequence: number;
  /** The newest sequence that is on disk, or 0. */
  lastSequence: number;
  /** Messages that its mirror or sources have yet to copy. */
  sourceLag: number;
  /** Why the last write failed, until one succeeds. */
  diskError: string | undefined;
  /** Its consumers, by name. */
  consumers: Record<string, ConsumerStats>;
}

/** The state of the relay's own JetStream. Its losses are those of all streams, also deleted ones. */
export interface JetStreamStats extends StreamLosses {
  /** What the messages of all file streams count for. */
  storageBytes: number;
  /** The same for memory streams. */
  memoryBytes: number;
  /** The memory for what is known of streams, subjects, message ids and consumers. */
  bookkeepingBytes: number;
  /** Pulls that wait now. */
  waitingPulls: number;
  /** Requests to the API. */
  requests: number;
  /** Those that were answered with an error. */
  requestErrors: number;
  /** The streams, by name. */
  streams: Record<string, StreamStats>;
}
