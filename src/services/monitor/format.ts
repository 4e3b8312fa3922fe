// Numbers as people read them.

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const TIME_UNITS = [["d", 86_400], ["h", 3600], ["m", 60], ["s", 1]] as const;
const RATE_UNITS = [["s", 1], ["min", 60], ["h", 3600], ["day", 86_400]] as const;

/** By hand, because `Intl` would load megabytes of locale data into the relay. */
export function count(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** In the shortest unit of time that holds about one, so that a slow sensor does not read as 0. */
export function rate(perSecond: number): string {
  const [unit, seconds] = RATE_UNITS.find(([, seconds]) => perSecond * seconds >= 0.5) ??
    RATE_UNITS.at(perSecond > 0 ? -1 : 0)!;
  const value = perSecond * seconds;
  return `${value < 10 ? Number(value.toFixed(1)) : count(value)}/${unit}`;
}

export function bytes(value: number): string {
  let unit = 0;
  for (; value >= 1000 && unit < BYTE_UNITS.length - 1; unit++) value /= 1024;
  return `${value.toFixed(unit > 0 && value < 100 ? 1 : 0)} ${BYTE_UNITS[unit]}`;
}

/** All units from the largest that is not 0, as in `["2h", "0m", "5s"]`. */
export function timeParts(ms: number): string[] {
  let left = Math.max(0, Math.floor(ms / 1000));
  const parts: string[] = [];
  for (const [unit, seconds] of TIME_UNITS) {
    if (parts.length > 0 || left >= seconds || unit === "s") {
      parts.push(`${Math.floor(left / seconds)}${unit}`);
    }
    left %= seconds;
  }
  return parts;
}

export function span(ms: number): string {
  return timeParts(ms).slice(0, 2).join(" ");
}
