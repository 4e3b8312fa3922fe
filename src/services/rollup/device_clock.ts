// What a device's own stamps say about its clock.

const HOUR_MS = 36e5, YEAR_MS = 365 * 24 * HOUR_MS;
/** Where the clocks of Unix, of GPS and FAT, and of clock chips start. */
const ORIGINS = [1970, 1980, 2000].map((year) => Date.UTC(year, 0));
/** A clock that starts at midnight in a zone east of Greenwich starts before midnight UTC. */
const MAX_OFFSET_MS = 14 * HOUR_MS;
const LAST_UNSET = ORIGINS.at(-1)! + YEAR_MS;

/** Whether a clock that has not been set could show this time. */
export function looksUnset(time: number): boolean {
  return time < LAST_UNSET &&
    ORIGINS.some((origin) => time >= origin - MAX_OFFSET_MS && time < origin + YEAR_MS);
}

/** Whether a clock that looked unset at `latest` has since been set, and has not merely run on. */
export function wasSetSince(latest: number, time: number): boolean {
  return time - latest > YEAR_MS;
}

/** Chooses the turn of a local time that comes twice, at `first` and `repeatMs` later. */
export function turnOf(first: number, repeatMs: number, latest: number, now: number): number {
  const second = first + repeatMs;
  if (latest - first >= repeatMs / 2) return second;
  // While the first turn would still carry the series forward, this may be a backlog.
  const isFree = latest >= first || looksUnset(latest);
  return isFree && Math.abs(second - now) < repeatMs / 2 ? second : first;
}
