// What the storage engine offers. `openStore` in store.ts makes these; docs/log-format.md has the files.
import type { RelayError } from "../core/message/errors.ts";
import type { MessageView } from "../core/message/message_view.ts";
import type { WireText } from "../core/message/text.ts";
import type { LogStats } from "./stats.ts";

/** What `append` returns in place of an offset when the log is full and set to refuse. */
export const LOG_FULL = -1;
/** The record alone is larger than the log's `maxBytes`. */
export const TOO_LARGE = -2;
/** The log is closing, or publishers have ignored `congestion` for 64 MiB. */
export const UNAVAILABLE = -3;
/** The subject is over `MAX_SUBJECT_BYTES`, which a raised `maxControlLine` lets through. */
export const LONG_SUBJECT = -4;

/** A record has two bytes for its subject's size. */
export const MAX_SUBJECT_BYTES = 65_535;

/** A record's flag: it came down the uplink, and must never be forwarded back. */
export const FROM_HUB = 1;

export interface LogSettings {
  /** The most that the records may take. */
  maxBytes: number;
  /** Records older than this are dropped. Default: never. */
  maxAgeMs?: number;
  /** Default: "drop", which gives up the oldest segment. */
  whenFull?: "drop" | "refuse";
  compact?: boolean;
  /** Whether someone is owed every record until it is released, so that none is compacted, or expires by unproven time. */
  owed?: boolean;
  /** Default: an eighth of `maxBytes`, from 1 KiB to 16 MiB. */
  segmentBytes?: number;
  /** How long an id is remembered. Default: 2 minutes. */
  dedupeMs?: number;
  /** How many ids are remembered. Default: 100,000. */
  dedupeIds?: number;
}

/** One plain message, or one unopened envelope. Its bytes are the reader's to keep. */
export interface StoredRecord {
  /** Of its first message. */
  readonly offset: number;
  /** How many offsets it takes: 1, or an envelope's count. */
  readonly count: number;
  /** Its arrival, in milliseconds since 1970. */
  readonly time: number;
  /** If so, `payload` is the envelope, and the subject and headers are its carrier's. */
  readonly isEnvelope: boolean;
  readonly fromHub: boolean;
  /** What it takes on disk. */
  readonly size: number;
  readonly subject: WireText;
  /** The raw header block, or no bytes. */
  readonly headers: Uint8Array;
  readonly payload: Uint8Array;
}

/** Both ends are included. */
export interface OffsetRange {
  readonly first: number;
  readonly last: number;
}

export interface ReadResult {
  /** In order. The first may be an envelope that starts before `from`. Empty only at the end. */
  readonly records: StoredRecord[];
  /** The same records, each made only when it is reached, for a reader that takes its time. */
  each(): Iterable<StoredRecord>;
  /** Gives the records' memory back at once. Nobody may use their bytes afterwards. */
  free(): void;
  /** Where to read next. Compaction and damage leave gaps, so do not count. */
  readonly next: number;
  /** Offsets from `from` up to `next` that were lost to damage. They are already logged. */
  readonly damaged: OffsetRange[];
}

/** Called synchronously, outside any `append`. It must not throw. */
export interface CommitWatcher {
  /** Everything up to `lastOffset` is synced. */
  committed(lastOffset: number): void;
  /** Every append past the log's `lastOffset` is void, and those offsets will be given out again. */
  failed(error: RelayError): void;
}

/** All but the counts that are kept above the storage. */
export type StorageStats = Omit<
  LogStats,
  "duplicates" | "stalls" | "fetches" | "repacked" | "readExpansions"
>;

/** One log. Readers see only what is synced. */
export interface LogStorage {
  readonly name: string;
  /** 16 random hex digits, made with the log: a wiped directory gets new ones. */
  readonly epoch: string;
  /** The oldest offset that may be read. It is `lastOffset + 1` in an empty log. */
  readonly firstOffset: number;
  /** The newest synced offset, or 0. */
  readonly lastOffset: number;
  /** Set while the disk lags: check it after an append, and hold the origin. It never rejects. */
  readonly congestion: Promise<void> | undefined;

  /**
   * Copies the message, less its reply subject, and returns its offset, or one of the negative
   * refusals above, which it counts and logs. A commit starts in a microtask. `id` enters the
   * dedupe window: ask `offsetOfId` first.
   */
  append(message: MessageView, flags?: number, id?: WireText): number;
  /** Likewise for the carrier of an inspected envelope. Returns the first of `count` offsets. */
  appendEnvelope(carrier: MessageView, count: number, flags?: number, id?: WireText): number;
  /** The offset that `id` got, or 0. If it is past `lastOffset`, its answer must wait too. */
  offsetOfId(id: WireText): number;
  /** Returns a function that ends the watch. */
  watch(watcher: CommitWatcher): () => void;
  /** True once `lastOffset >= offset`; false if `signal` aborts or the log closes first. */
  waitFor(offset: number, signal?: AbortSignal): Promise<boolean>;

  /**
   * Whole records from the one that holds `from`: at least one if there is any, and more while their
   * `size`s fit in `maxBytes`. Rejects with `offset_expired`, `storage_failed` or `closed`.
   */
  read(from: number, maxBytes: number): Promise<ReadResult>;
  /** The first offset that arrived at or after `time`, or `lastOffset + 1`. */
  offsetAt(time: number): Promise<number>;
  /**
   * Frees the records that end at or before `offset`; they do not count as dropped. A crash may
   * bring some back, so call it again after a start. It never rejects, and need not be awaited.
   */
  release(offset: number): Promise<void>;

  /** Atomically and durably keeps a small JSON value, such as a checkpoint. `name` is `[a-z-]+`. */
  saveNote(name: string, value: unknown): Promise<void>;
  /** Undefined if there is none. Rejects with `storage_failed` if it is damaged. */
  loadNote(name: string): Promise<unknown>;

  /** Applies retention and compaction now, as a timer otherwise does. */
  tidy(): Promise<void>;
  stats(): StorageStats;
}

/**
 * A locked data directory, from
 * `await openStore(dataDir, { NAME: settings }, { logger })`, which rejects with `storage_failed`.
 */
export interface Store {
  readonly logs: ReadonlyMap<string, LogStorage>;
  /** Commits what is pending, which watchers still hear of, and unlocks the directory. */
  close(): Promise<void>;
}
