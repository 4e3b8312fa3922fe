export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];
}

export function formatFigure(value: number): string {
  if (!Number.isFinite(value)) return "-";
  return value.toLocaleString("en", { maximumFractionDigits: value < 1000 ? 1 : 0 });
}

/** Prints a line of a table: a label, then cells aligned to the right. */
export function printRow(label: string, ...cells: string[]): void {
  console.log("%s", label.padEnd(36) + cells.map((cell) => cell.padStart(14)).join(""));
}

/** Prints each side's median, and the median of the ratios within a round. */
export function printComparison(
  label: string,
  rounds: [ours: number, theirs: number][],
  { target, lowerIsBetter = false }: { target?: number; lowerIsBetter?: boolean },
): void {
  const ratio = median(rounds.map(([a, b]) => lowerIsBetter ? b / a : a / b));
  printRow(
    label,
    formatFigure(median(rounds.map(([ours]) => ours))),
    formatFigure(median(rounds.map(([, theirs]) => theirs))),
    Number.isFinite(ratio) ? ratio.toFixed(2) : "-",
    `${target ?? ""}`,
  );
}

/** Reads a flag that must be a number above zero. */
export function positive(name: string, text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  console.error(`error: --${name} must be a number above 0`);
  Deno.exit(2);
}
