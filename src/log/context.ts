import type { LogFields, Logger } from "../core/logger.ts";
import { describe, RelayError } from "../core/message/errors.ts";
import type { Clock } from "../io/storage/clock.ts";
import type { Folder } from "./folder.ts";
import type { Identity } from "./format.ts";
import { LogTime } from "./log_time.ts";
import type { LogLimits, LogSettings, OffsetRange } from "./types.ts";

const MIN_SEGMENT_BYTES = 1 << 10, MAX_SEGMENT_BYTES = 16 << 20;
/** Past this, damage that is met again may be counted again. */
const MAX_REMEMBERED_DAMAGE = 4096;

/** What the parts of one log share. */
export class LogContext {
  readonly name: string;
  readonly folder: Folder;
  readonly identity: Identity;
  readonly settings: Required<LogSettings>;
  readonly time: LogTime;
  readonly counters = {
    appended: 0,
    syncs: 0,
    dropped: 0,
    refused: 0,
    failed: 0,
    damaged: 0,
    compacted: 0,
    compactionExpansions: 0,
  };
  closing = false;

  readonly #logger: Logger;
  readonly #knownDamage = new Set<number>();

  constructor(
    name: string,
    folder: Folder,
    identity: Identity,
    settings: LogSettings,
    { logger, clock }: { logger: Logger; clock: Clock },
  ) {
    this.name = name;
    this.folder = folder;
    this.identity = identity;
    this.settings = withDefaults(settings);
    this.time = new LogTime(clock);
    this.#logger = logger;
  }

  /** One that is left out goes back to its default. */
  setLimits(limits: LogLimits): void {
    const { maxBytes, maxAgeMs, whenFull, segmentBytes, dedupeMs, dedupeIds } = withDefaults(
      limits,
    );
    Object.assign(this.settings, {
      maxBytes,
      maxAgeMs,
      whenFull,
      segmentBytes,
      dedupeMs,
      dedupeIds,
    });
  }

  report(level: keyof Logger, message: string, fields?: LogFields): void {
    this.#logger[level](message, { log: this.name, ...fields });
  }

  /** Counts and logs it once, however many readers come by. */
  reportDamage(file: string, { first, last }: OffsetRange): void {
    if (this.#knownDamage.has(first)) return;
    if (this.#knownDamage.size === MAX_REMEMBERED_DAMAGE) this.#knownDamage.clear();
    this.#knownDamage.add(first);
    this.counters.damaged += last - first + 1;
    this.report("error", "Log records are damaged and were skipped; check the disk", {
      firstOffset: first,
      lastOffset: last,
      file,
    });
  }

  /** Ends a long job once the log is closing. */
  checkOpen(): void {
    if (this.closing) throw new RelayError("closed", "The log is closing");
  }

  /** What the disk threw, as an error for a caller. */
  failure(doing: string, cause: unknown): RelayError {
    if (cause instanceof RelayError) return cause;
    const full = (cause as { code?: string })?.code === "ENOSPC";
    const why = full ? "the disk is full; free some space" : `${describe(cause)}; check the disk`;
    return new RelayError("storage_failed", `Log "${this.name}" cannot ${doing}: ${why}`, {
      cause,
    });
  }
}

function withDefaults(settings: LogSettings): Required<LogSettings> {
  const { maxBytes } = settings;
  const usual = Math.min(Math.max(Math.floor(maxBytes / 8), MIN_SEGMENT_BYTES), MAX_SEGMENT_BYTES);
  return {
    maxBytes,
    maxAgeMs: settings.maxAgeMs ?? Infinity,
    whenFull: settings.whenFull ?? "drop",
    compact: (settings.compact ?? false) && !settings.owed,
    owed: settings.owed ?? false,
    keepsReleased: settings.keepsReleased ?? false,
    segmentBytes: Math.min(settings.segmentBytes ?? usual, maxBytes),
    dedupeMs: settings.dedupeMs ?? 120_000,
    dedupeIds: settings.dedupeIds ?? 100_000,
    backlogBytes: settings.backlogBytes ?? 2 << 20,
    maxPendingBytes: settings.maxPendingBytes ?? 64 << 20,
    compactionBytes: settings.compactionBytes ?? 168 << 20,
    firstOffset: settings.firstOffset ?? 1,
    dozes: settings.dozes ?? false,
  };
}

export function randomWord(): number {
  return crypto.getRandomValues(new Uint32Array(1))[0];
}
