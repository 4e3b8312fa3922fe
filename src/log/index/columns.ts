type Column = Int32Array | Float64Array | Uint8Array;

/** `column` with room for `length` values. If it has to move, the old one is freed at once. */
export function withRoom<T extends Column>(column: T, length: number): T {
  if (length <= column.length) return column;
  return resized(column, Math.max(length, Math.ceil(1.5 * column.length)));
}

/** `column` must be the only view of its buffer, and is of no use afterwards. */
export function resized<T extends Column>(column: T, length: number): T {
  const Kind = column.constructor as new (buffer: ArrayBuffer) => T;
  return new Kind((column.buffer as ArrayBuffer).transfer(length * column.BYTES_PER_ELEMENT));
}

/** The first place from `start` on, and before `end`, whose value is `value` or more. */
export function placeOf(sorted: Float64Array, start: number, end: number, value: number): number {
  while (start < end) {
    const middle = (start + end) >>> 1;
    if (sorted[middle] < value) start = middle + 1;
    else end = middle;
  }
  return start;
}
