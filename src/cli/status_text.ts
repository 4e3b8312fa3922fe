import { printable } from "../core/message/text.ts";
import type { Overview, Table } from "../relay/parts/monitor.ts";

const MARKS = { ok: " ", warning: "!", error: "✕" };

/** The overview for a terminal. Trouble is marked in the margin, and no text can steer the terminal. */
export function statusText(overview: Overview, withZeros: boolean): string {
  const { name, headline, about, problems, figures, tables, drops } = overview;
  const blocks = [
    [`${name}: ${headline}`, about, ...problems.map((each) => `${MARKS[each.level]} ${each.text}`)],
    columns(
      figures.map(({ label, value, detail, level }) => ({ cells: [label, value, detail], level })),
      (column) => column === 1,
    ),
    ...tables.map(tableLines),
    tableLines({ ...drops, rows: drops.rows.filter(({ quiet }) => withZeros || !quiet) }),
  ];
  return `${blocks.map((lines) => lines.map(printable).join("\n")).join("\n\n")}\n`;
}

export function tableLines({ title, note, words, numbers, rows }: Table): string[] {
  if (rows.length === 0) return [`${title}: none`];
  const head = { cells: [...words, ...numbers].map((label) => label.toUpperCase()) };
  const lines = columns([head, ...rows], (column) => column >= words.length);
  return [note ? `${title} (${note})` : title, ...lines];
}

function columns(rows: Table["rows"], isNumber: (column: number) => boolean): string[] {
  const texts = rows.map(({ cells }) => cells.map(printable));
  const widths = texts[0].map((_, i) => Math.max(...texts.map((cells) => cells[i].length)));
  return rows.map(({ level = "ok" }, row) => {
    const cells = texts[row]
      .map((text, i) => isNumber(i) ? text.padStart(widths[i]) : text.padEnd(widths[i]));
    return `${MARKS[level]} ${cells.join("  ")}`.trimEnd();
  });
}
