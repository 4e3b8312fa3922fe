// A table as the dashboard and the terminal show it, and how a long one is searched and paged.
import type { Level } from "./catalogue.ts";
import { count } from "./format.ts";
import type { Query } from "./query.ts";

export const PAGE_ROWS = 20;
const MAX_TEXT_LENGTH = 60, MAX_SEARCH_WORDS = 8;

export const STATE_LEVELS: Record<string, Level> = { offline: "warning", waiting: "error" };

export interface Table {
  title: string;
  note?: string;
  /** The columns of words come first. Those of numbers follow, and are set to the right. */
  words: string[];
  numbers: string[];
  /** A quiet row is a counter at 0. */
  rows: { cells: string[]; level?: Level; quiet?: boolean }[];
  /** Set if there are several. The parameter that is named as the title asks for one, from 0. */
  pages?: { at: number; count: number };
}

/** A client chooses its own name and subjects, and their length. */
export function shorten(text: string): string {
  if (text.length <= MAX_TEXT_LENGTH) return text;
  return `${text.slice(0, MAX_TEXT_LENGTH).toWellFormed()}…`;
}

/** Gives a test of whether each word of `search` is somewhere in a text, unless there is no word. */
export function finderOf(search: string = ""): ((text: string) => boolean) | undefined {
  const words = search.toLowerCase().split(/[ \t]+/).filter(Boolean).slice(0, MAX_SEARCH_WORDS);
  if (words.length === 0) return undefined;
  return (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => lower.includes(word));
  };
}

/** The page of `total` rows that the query asks for, or the last. `order` says how they are sorted. */
export function pageOf(
  title: string,
  total: number,
  order: string,
  query: Query,
): Pick<Table, "title" | "note" | "pages"> & { offset: number } {
  if (total <= PAGE_ROWS) return { title, offset: 0 };
  const last = Math.ceil(total / PAGE_ROWS) - 1, at = Math.min(query.id(title) ?? 0, last);
  const offset = at * PAGE_ROWS, end = Math.min(offset + PAGE_ROWS, total);
  const note = `${count(offset + 1)} to ${count(end)} of ${count(total)}, ${order}`;
  return { title, offset, note, pages: { at, count: last + 1 } };
}

/** Keeps one page of the rows whose words the query's search finds. */
export function paged(table: Table, order: string, query: Query): Table {
  const finds = finderOf(query.text("search")), { length } = table.words;
  const found = table.rows.filter(({ cells }) => finds?.(cells.slice(0, length).join(" ")) ?? true);
  const { offset, ...page } = pageOf(table.title, found.length, order, query);
  const rows = found.slice(offset, offset + PAGE_ROWS)
    .map((row) => ({ ...row, cells: row.cells.map(shorten) }));
  return { ...table, ...page, rows };
}
