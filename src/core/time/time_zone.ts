const DAY_MS = 864e5;
/** The most days that a zone remembers. Full, it starts over. */
const MAX_CACHED_DAYS = 512;

/** A zone's offset from UTC around one day, in which it changes once at most. */
interface Offsets {
  readonly beforeMs: number;
  readonly changesAt: number;
  readonly afterMs: number;
}

/** Turns local times into instants. The runtime's zone data is not loaded until the first. */
export class TimeZone {
  /** If the last local time comes twice, how much later its second turn is. Otherwise 0. */
  repeatsAfterMs = 0;

  #name: string | undefined;
  /** Asking the runtime takes longer than all the rest of a reading. */
  readonly #days = new Map<number, Offsets>();

  /** Without a name it is the machine's. */
  constructor(name?: string) {
    this.#name = name;
  }

  /**
   * `local` is what the wall clock showed, counted as if it were UTC. A repeated time gives its
   * first turn, and a skipped one is read as by a clock that has yet to be put forward.
   */
  toInstant(local: number): number {
    const day = Math.floor(local / DAY_MS);
    const { beforeMs, changesAt, afterMs } = this.#days.get(day) ?? this.#lookUp(day);
    const fitsBefore = local - beforeMs < changesAt, fitsAfter = local - afterMs >= changesAt;
    this.repeatsAfterMs = fitsBefore && fitsAfter ? beforeMs - afterMs : 0;
    return local - (fitsAfter && !fitsBefore ? afterMs : beforeMs);
  }

  #lookUp(day: number): Offsets {
    // Temporal.Now.timeZoneId() can give "Etc/Unknown", which nothing accepts.
    this.#name ??= Temporal.Now.zonedDateTimeISO().timeZoneId;
    // No offset is as long as a day, so this is before the local day begins.
    const before = Temporal.Instant.fromEpochMilliseconds((day - 1) * DAY_MS)
      .toZonedDateTimeISO(this.#name);
    const after = before.getTimeZoneTransition("next");
    const offsets = {
      beforeMs: before.offsetNanoseconds / 1e6,
      changesAt: after?.epochMilliseconds ?? Infinity,
      afterMs: (after ?? before).offsetNanoseconds / 1e6,
    };
    if (this.#days.size === MAX_CACHED_DAYS) this.#days.clear();
    this.#days.set(day, offsets);
    return offsets;
  }
}

export function isTimeZone(name: string): boolean {
  try {
    new Temporal.ZonedDateTime(0n, name);
    return true;
  } catch {
    return false;
  }
}
