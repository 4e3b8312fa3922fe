import { type Boot, type Clock, isCredible, STEP_MS } from "../io/storage/clock.ts";

export const TIME_FILE = "clock.note";

const MAX_PERIODS = 256;

/** A stretch of a log's time that was measured without a break. It lasts until the next begins. */
interface Period {
  readonly stamp: number;
  /** The date of that stamp, as far as is known. */
  wall: number;
  /** How much of the time before that stamp is downtime that only the wall clock vouched for. */
  readonly presumedMs: number;
}

export interface SavedTime {
  readonly version: 1;
  readonly periods: Period[];
  /** When it was saved. */
  readonly stamp: number;
  readonly boot?: Boot;
}

/**
 * The time by which a log stamps its records. It runs as time really passes, whatever is done to
 * the wall clock, and equals that clock for as long as nobody sets it.
 */
export class LogTime {
  /** Whether a stamp given now would be misread without a new note. */
  mustSave = false;
  /** Called when the wall clock is found to have been set. */
  onStep: (byMs: number) => void = () => {};

  readonly #clock: Clock;
  #periods: Period[] = [];
  #stamp = 0;
  /** The last reading of the wall clock, and what it and `elapsed` are ahead of the stamps. */
  #wall = 0;
  #wallLead = 0;
  #elapsedLead = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Call it first. `latestStamp` is the newest record's, or 0. Without a note, stamps are dates. */
  resume(saved: SavedTime | undefined, latestStamp: number): void {
    const wall = this.#wall = this.#clock.wall(), boot = this.#clock.boot?.();
    const last = Math.max(saved?.stamp ?? 0, latestStamp);
    this.#periods = saved?.periods ?? [{ stamp: 0, wall: 0, presumedMs: 0 }];
    if (boot && boot.id === saved?.boot?.id && boot.uptimeMs >= saved.boot.uptimeMs) {
      this.#carryOn(Math.max(last, saved.stamp + boot.uptimeMs - saved.boot.uptimeMs), last);
    } else {
      if (saved || last > 0) this.#beginPeriod(last);
      else this.#stamp = wall;
      this.#wallLead = wall - this.#stamp;
      this.mustSave = true;
    }
    this.#elapsedLead = this.#clock.elapsed() - this.#stamp;
  }

  /** The downtime is known. Within its precision, the wall clock has the last word. */
  #carryOn(stamp: number, atLeast: number): void {
    const { wall, stamp: start } = this.#periods.at(-1)!, byWall = this.#wall - (wall - start);
    this.#wallLead = wall - start;
    if (Math.abs(byWall - stamp) < STEP_MS) this.#stamp = Math.max(byWall, atLeast);
    else this.#takeStep(this.#stamp = stamp);
  }

  /** The downtime is unknown, but a clock that was sound before and after it gives an idea. */
  #beginPeriod(last: number): void {
    const periods = this.#periods, wall = this.#wall, lastWall = this.wallOf(last);
    // The latest date ever seen, or a run whose clock was behind would lengthen the next downtime.
    const latest = Math.max(lastWall, ...periods.map((period) => period.wall));
    const downtimeMs = isCredible(latest) ? Math.max(wall - latest, 0) : 0;
    // A stamp of its own, so that no older record falls into the new period.
    const stamp = this.#stamp = last + Math.max(downtimeMs, 1);
    const presumedMs = periods.at(-1)!.presumedMs + downtimeMs;
    periods.push({ stamp, wall: lastWall + stamp - last, presumedMs });
    this.#redate(wall - stamp);
    if (periods.length > MAX_PERIODS) periods.splice(this.#leastMissed(), 1);
  }

  /** Without a period, its records take the dates of the one before, and seem a little younger. */
  #leastMissed(): number {
    const leads = this.#periods.map(({ wall, stamp }) => wall - stamp);
    return Math.max(1, leads.slice(0, -1).findIndex((lead, i) => lead === leads[i - 1]));
  }

  /** The stamp for this moment, in whole milliseconds. It never goes back. */
  now(): number {
    const wall = this.#clock.wall();
    if (wall === this.#wall) return this.#stamp;
    this.#wall = wall;
    const measured = Math.round(this.#clock.elapsed() - this.#elapsedLead);
    if (Math.abs(wall - this.#wallLead - measured) >= STEP_MS) this.#takeStep(measured);
    return this.#stamp = Math.max(this.#stamp, wall - this.#wallLead);
  }

  #takeStep(stamp: number): void {
    const byMs = this.#wall - stamp - this.#wallLead;
    this.#wallLead += byMs;
    this.#redate(this.#wallLead);
    this.onStep(byMs);
  }

  /** Dates the present period by the clock, and with it those before that never had a true date. */
  #redate(lead: number): void {
    const periods = this.#periods, { wall, stamp } = periods.at(-1)!;
    if (!isCredible(this.#wall) && isCredible(this.wallOf(this.#stamp))) return;
    const byMs = stamp + lead - wall;
    for (let i = periods.length - 1, end = stamp; i >= 0; end = periods[i--].stamp) {
      const period = periods[i];
      if (period !== periods.at(-1) && isCredible(period.wall + end - period.stamp)) break;
      period.wall += byMs;
    }
  }

  /** The date of a stamp, since 1970. */
  wallOf(stamp: number): number {
    let at = this.#periods.length - 1;
    while (at > 0 && this.#periods[at].stamp > stamp) at--;
    const period = this.#periods[at];
    return Math.max(0, stamp + period.wall - period.stamp);
  }

  /** The first stamp whose date is `wall` or later. */
  stampOf(wall: number): number {
    for (let i = 0;; i++) {
      const period = this.#periods[i], stamp = wall - period.wall + period.stamp;
      if (stamp >= (this.#periods[i + 1]?.stamp ?? Infinity)) continue;
      return Math.max(stamp, i === 0 ? 0 : period.stamp);
    }
  }

  /** What the wall clock would have shown at `stamp`, had it always been set as it is now. */
  byPresentClock(stamp: number): number {
    this.now();
    return stamp + this.#wallLead;
  }

  /** The stamps before this one are older than `ageMs`, even if no presumed downtime was real. */
  surelyOlderThan(ageMs: number): number {
    const periods = this.#periods, sure = this.now() - periods.at(-1)!.presumedMs - ageMs;
    const period = periods.findLast(({ stamp, presumedMs }) => stamp - presumedMs <= sure);
    return sure + (period ?? periods[0]).presumedMs;
  }

  /** `oldestStamp` is the oldest record's, before which no period is needed. */
  save(oldestStamp: number | undefined): SavedTime {
    const stamp = this.now(), needed = oldestStamp ?? stamp;
    while (this.#periods[1]?.stamp <= needed) this.#periods.shift();
    return { version: 1, periods: this.#periods, stamp, boot: this.#clock.boot?.() };
  }
}
