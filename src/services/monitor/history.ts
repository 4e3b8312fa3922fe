import { Cascade, MAX, type Row, SUM } from "../rollup/cascade.ts";
import type { Stats } from "./source.ts";

/** The spans that can be plotted, and the window that makes one point of each. */
const TIERS = [
  { range: "5m", ms: 2000, points: 150 },
  { range: "1h", ms: 20_000, points: 180 },
  { range: "6h", ms: 120_000, points: 180 },
  { range: "24h", ms: 480_000, points: 180 },
];
export const RANGES: string[] = TIERS.map(({ range }) => range);
const MINUTE_MS = 60_000, FEW_MESSAGES = 2.5;

const RATES = ["inMsgs", "outMsgs", "inBytes", "outBytes"] as const;
/** Rates are kept as counts beside the seconds that they took, so late samples do not skew them. */
const FIELDS = ["seconds", ...RATES, "backlog"] as const;

/** One window: its end, its mean rates per second, and its largest backlog. */
type Point = Record<"time" | typeof FIELDS[number], number>;

interface Plot {
  from: number;
  to: number;
  points: Point[];
}

/** Traffic over the last day, in a fixed amount of memory. */
export class History {
  readonly #tiers: Point[][] = TIERS.map(() => []);
  readonly #cascade = new Cascade(
    { windows: TIERS.map(({ range, ms }) => ({ name: range, ms })), graceMs: 0, fields: FIELDS },
    (row, cell, tier, field, end) => this.#keep(row.data, cell, tier, field, end),
  );
  readonly #row: Row = { data: new Float64Array(this.#cascade.rowLength), at: 0, id: 0 };
  #last: { elapsedMs: number; stats: Stats } | undefined;

  constructor() {
    this.#cascade.reset(this.#row);
  }

  /** The newest of the finest points. */
  get latest(): Point | undefined {
    return this.#tiers[0].at(-1);
  }

  /** Neither `time`, which is since the epoch, nor `elapsedMs` may go back. */
  add(time: number, elapsedMs: number, stats: Stats): void {
    const last = this.#last;
    this.#last = { elapsedMs, stats };
    if (!last || elapsedMs <= last.elapsedMs) return;
    const values = Float64Array.of(
      (elapsedMs - last.elapsedMs) / 1000,
      ...RATES.map((key) => stats[key] - last.stats[key]),
      backlogOf(stats),
    );
    this.#cascade.add(this.#row, time, values);
  }

  /** `range` is one of `RANGES`. */
  plot(range: string, now: number): Plot {
    const tier = RANGES.indexOf(range), from = now - TIERS[tier].ms * TIERS[tier].points;
    const points = this.#pointsOf(tier).filter(({ time }) => time >= from);
    return { from, to: now, points: points.slice(-TIERS[tier].points) };
  }

  /** The mean over the last minute, or over as much more as it takes to see a few messages. */
  recent(key: "inMsgs" | "outMsgs"): Point | undefined {
    const [finest] = this.#tiers, messagesIn = (point: Point): number => point[key] * point.seconds;
    if (finest.length === 0) return undefined;
    const spans = [finest.slice(-MINUTE_MS / TIERS[0].ms), finest, this.#pointsOf(1)].map(merged);
    return spans.find((span) => messagesIn(span) > FEW_MESSAGES) ?? spans.at(-1);
  }

  /** The last is the window that is still open, or a young relay's long ranges would be empty. */
  #pointsOf(tier: number): Point[] {
    const closed = this.#tiers[tier], end = closed.at(-1)?.time ?? 0;
    const open = tier > 0 ? this.#pointsOf(tier - 1).filter(({ time }) => time > end) : [];
    return open.length > 0 ? [...closed, merged(open)] : closed;
  }

  /** The cascade gives the fields of one window in order. */
  #keep(data: Float64Array, cell: number, tier: number, field: number, end: number): void {
    const points = this.#tiers[tier], key = FIELDS[field];
    if (key === "seconds") {
      points.push({ time: end, seconds: data[cell + SUM] } as Point);
      if (points.length > TIERS[tier].points) points.shift();
      return;
    }
    const point = points.at(-1)!;
    point[key] = key === "backlog" ? data[cell + MAX] : data[cell + SUM] / point.seconds;
  }
}

function merged(points: Point[]): Point {
  const seconds = points.reduce((sum, point) => sum + point.seconds, 0);
  const backlog = Math.max(...points.map((point) => point.backlog));
  const all = { ...points.at(-1)!, seconds, backlog };
  for (const key of RATES) {
    all[key] = points.reduce((sum, point) => sum + point[key] * point.seconds, 0) / seconds;
  }
  return all;
}

export function backlogOf({ forward = {} }: Stats): number {
  return Object.values(forward).reduce((sum, log) => sum + log.backlogMessages, 0);
}
