// What the storage engine shares with its users. docs/internals/log-format.md describes its files.
import type { RelayError } from "../core/message/errors.ts";

/** What `append` returns in place of an offset when the log is full and set to refuse. */
export const LOG_FULL = -1;
/** The record alone is larger than the log's `maxBytes`. */
export const TOO_LARGE = -2;
/** The log is closing, or has `maxPendingBytes` unsynced since publishers ignored `congestion`. */
export const UNAVAILABLE = -3;
/** The subject is over `MAX_SUBJECT_BYTES`, which a raised `maxControlLine` lets through. */
export const LONG_SUBJECT = -4;

/** A record has two bytes for its subject's size. */
export const MAX_SUBJECT_BYTES = 65_535;

/** A record's flag: it came down the uplink, and must never be forwarded back. */
export const FROM_HUB = 1;

/** Flags of a stream's records. It replaces the earlier messages on its subject, or all of them. */
export const REPLACES_SUBJECT = 4, REPLACES_ALL = 8;
/** Its headers say when it expires. */
export const HAS_LIFETIME = 16;

export interface LogSettings {
  /** The most that the records may take. */
  maxBytes: number;
  /** Records older than this are dropped. Default: never. */
  maxAgeMs?: number;
  /** Default: "drop", which gives up the oldest segment. */
  whenFull?: "drop" | "refuse";
  compact?: boolean;
  /**
   * Whether someone is owed every record until it is released. If so, the log is not compacted, and
   * downtime that only the wall clock vouches for does not count towards a record's age.
   */
  owed?: boolean;
  /** Whether released records stay until a limit needs their room. Only with `owed`. */
  keepsReleased?: boolean;
  /** Default: an eighth of `maxBytes`, from 1 KiB to 16 MiB. */
  segmentBytes?: number;
  /** How long an id is remembered. Default: 2 minutes. */
  dedupeMs?: number;
  /** How many ids are remembered. Default: 100,000. */
  dedupeIds?: number;
  /** With this much waiting behind the write in flight, publishers wait. Default: 2 MiB. */
  backlogBytes?: number;
  /** With this much unsynced, the appends of those who cannot wait are refused. Default: 64 MiB. */
  maxPendingBytes?: number;
  /** The memory for the subjects that one compaction compares. Default: 168 MiB. */
  compactionBytes?: number;
  /** The offset that a new log starts with. Default: 1. */
  firstOffset?: number;
  /** Whether it may be one of thousands, and should hardly wake while nothing happens. */
  dozes?: boolean;
}

/** The settings that may change while a log is open. */
export type LogLimits = Pick<
  LogSettings,
  "maxBytes" | "maxAgeMs" | "whenFull" | "segmentBytes" | "dedupeMs" | "dedupeIds"
>;

/** Both ends are included. */
export interface OffsetRange {
  readonly first: number;
  readonly last: number;
}

/** Called synchronously, outside any `append`. It must not throw. */
export interface CommitWatcher {
  /** Everything up to `lastOffset` is synced. */
  committed(lastOffset: number): void;
  /** Every append past the log's `lastOffset` is void, and those offsets will be given out again. */
  failed(error: RelayError): void;
}
