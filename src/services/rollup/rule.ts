/** A window's length, and its spelling in the subjects of its summaries. */
export interface Tier {
  readonly name: string;
  readonly ms: number;
}

/** What decides the layout of a series. Saved windows carry over only while it stays the same. */
export interface Shape {
  /** Finest first, each a multiple of the one before. */
  readonly windows: readonly Tier[];
  readonly fields?: readonly string[];
  readonly timeField?: string;
  readonly graceMs: number;
}

/** One entry of the `rollups` option, checked and with its defaults filled in. */
export interface Rule extends Shape {
  readonly subjects: readonly string[];
  readonly timeZone?: string;
  readonly maxAheadMs: number;
  readonly idleMs: number;
  readonly maxSeries: number;
  readonly decode?: (bytes: Uint8Array) => unknown;
}

export const OUTPUT_PREFIX = "rollup.";

/** With `maxSeries`, this bounds the memory that subjects take. */
export const MAX_SUBJECT_BYTES = 512;

export function shapeOf({ windows, fields, timeField, graceMs }: Shape): Shape {
  return { windows: windows.map(({ name, ms }) => ({ name, ms })), fields, timeField, graceMs };
}

/** How many series each subject has. */
export function fieldCount(shape: Shape): number {
  return shape.fields?.length ?? 1;
}
