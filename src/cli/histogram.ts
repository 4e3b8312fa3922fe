const BAR_WIDTH = 40;

function formatMicros(micros: number): string {
  if (micros >= 1e6) return `${Number((micros / 1e6).toPrecision(3))} s`;
  return micros >= 1e3 ? `${Number((micros / 1e3).toPrecision(3))} ms` : `${Math.round(micros)} µs`;
}

/** The upper bounds of the rows are 1, 2, 5, 10, 20 and so on. */
function boundOf(row: number): number {
  return [1, 2, 5][row % 3] * 10 ** Math.floor(row / 3);
}

/** Percentiles, and then a bar for each range from the fastest sample to the slowest. */
export function drawHistogram(micros: Float64Array): string {
  const sorted = micros.toSorted(), counts: number[] = [0];
  for (const value of sorted) {
    while (value > boundOf(counts.length - 1)) counts.push(0);
    counts[counts.length - 1]++;
  }
  const at = (share: number): string => formatMicros(sorted[Math.ceil(share * sorted.length) - 1]);
  const most = Math.max(...counts);
  const rows = counts.map((count, row) => {
    const bar = "█".repeat(Math.ceil(BAR_WIDTH * count / most)).padEnd(BAR_WIDTH);
    return `  ≤ ${formatMicros(boundOf(row)).padStart(6)}  ${bar}  ${count.toLocaleString("en")}\n`;
  });
  return `  p50 ${at(0.5)}, p90 ${at(0.9)}, p99 ${at(0.99)}, max ${at(1)}\n` +
    rows.slice(counts.findIndex((count) => count > 0)).join("");
}
