/** One log's state. Counts are of messages since the relay started, unless they say otherwise. */
export interface LogStats {
  /** The oldest offset that can be read. */
  firstOffset: number;
  /** The newest offset that is on disk, or 0. */
  lastOffset: number;
  /** Messages held now. In a forwarded log without `keep`, this is the backlog. */
  messages: number;
  /** Their size on disk. */
  bytes: number;
  /** When the oldest arrived, in milliseconds since the epoch. */
  oldestTime: number | undefined;
  /** The size of the segment files, with what has expired but is not yet deleted. */
  diskBytes: number;
  /** Segment files now. */
  segments: number;
  /** Bytes waiting for the disk now. */
  pendingBytes: number;
  /** Messages taken. */
  appended: number;
  /** Syncs of the disk, each of which covers all that had gathered. */
  syncs: number;
  /** Given up to `maxBytes` or `maxAge`, or purged before the hub had confirmed them. */
  dropped: number;
  /** Turned away, mostly because the log was full. */
  refused: number;
  /** Taken, but not stored because the disk failed. */
  failed: number;
  /** Found damaged on disk. */
  damaged: number;
  /** Dropped because a later message on their subject replaced them. */
  compacted: number;
  /** Publishes not stored again, as their `Nats-Msg-Id` was known. */
  duplicates: number;
  /** How often a publisher was made to wait for the disk. */
  stalls: number;
  /** Fetch requests served. */
  fetches: number;
  /** Batches packed anew, because the log stores only some of their subjects. */
  repacked: number;
  /** Batches opened for a reader who may see only some of their subjects. */
  readExpansions: number;
  /** Batches opened because compaction replaced only some of their messages. */
  compactionExpansions: number;
  /** Why the last write failed, until one succeeds. */
  diskError: string | undefined;
}

/** The state of each log, by name. */
export type LogsStats = Record<string, LogStats>;
