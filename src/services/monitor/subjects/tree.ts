// The rows of the tree of subjects. They are picked here, so that a phone never gets more than a few.
import { hasWildcard, isValidFilter, matches } from "../../../core/message/subject.ts";
import { fromWire, printable, toWire, type WireText } from "../../../core/message/text.ts";
import { yieldToEventLoop } from "../../../core/time/waiting.ts";
import { count, rate, span } from "../format.ts";
import { finderOf } from "../table.ts";
import type { SubjectTable } from "./subject_table.ts";

const BRANCH_ROWS = 50;
export const MAX_ROWS = 1000;
/** Traffic gets a turn after each so many subjects. */
const SUBJECTS_PER_TURN = 4096;

interface TreeQuery {
  /** The keys of the open branches. Each repeat of one shows more of it. */
  open: string[];
  /** With either of these, the subjects that are found make one flat list. */
  search: string | undefined;
  isSilentOnly: boolean;
}

interface TreeRow {
  /** A subject, or a branch's tokens with their last dot, as wire text. */
  key: string;
  /** The row "more" stands for the rest of its branch. */
  kind: "branch" | "subject" | "more";
  depth: number;
  label: string;
  isOpen?: boolean;
  detail?: string;
  rate?: string;
  heard?: string;
  silence?: string;
}

/** A subject, or all those under a branch. */
interface Node {
  readonly key: string;
  subjects: number;
  silent: number;
  rate: number;
  quietMs: number;
  /** Set if it is open. Only the first of its subjects are kept, in order. */
  readonly inside?: { branches: Map<string, Node>; first: Node[]; own: number; limit: number };
}

export async function treeOf(
  table: SubjectTable,
  query: TreeQuery,
  now: number,
): Promise<{ subjects: number; silent: number; rows: TreeRow[] }> {
  const repeats = Map.groupBy(["", ...query.open], (key) => key);
  function branch(key: string): Node {
    const limit = Math.min(MAX_ROWS, BRANCH_ROWS * (repeats.get(key)?.length ?? 0));
    const inside = limit > 0 ? { branches: new Map(), first: [], own: 0, limit } : undefined;
    return { key, subjects: 0, silent: 0, rate: 0, quietMs: Infinity, inside };
  }
  const root = branch(""), finds = searchOf(query.search), subjects = table.names.length;
  const isFlat = finds !== undefined || query.isSilentOnly;
  let allSilent = 0;
  for (let id = 0; id < subjects; id++) {
    if (id % SUBJECTS_PER_TURN === SUBJECTS_PER_TURN - 1) await yieldToEventLoop();
    const key = table.names[id], silent = Number(table.isSilent(id, now));
    allSilent += silent;
    if ((query.isSilentOnly && !silent) || finds?.(key) === false) continue;
    const leaf = {
      key,
      subjects: 1,
      silent,
      rate: table.rate(id, now),
      quietMs: table.quietMs(id, now),
    };
    for (let node = root; node.inside;) {
      const end = isFlat ? 0 : key.indexOf(".", node.key.length) + 1;
      if (end === 0) {
        node.inside.own++;
        keepFirst(node.inside.first, leaf, node.inside.limit);
        break;
      }
      node = node.inside.branches.getOrInsertComputed(key.slice(0, end), branch);
      node.subjects++;
      node.silent += silent;
      node.rate += leaf.rate;
      node.quietMs = Math.min(node.quietMs, leaf.quietMs);
    }
  }
  return { subjects, silent: allSilent, rows: rowsOf(root, 0).take(MAX_ROWS).toArray() };
}

/** A search is a filter with wildcards, or else words. */
function searchOf(search: string = ""): ((subject: WireText) => boolean) | undefined {
  const filter = toWire(search.trim());
  if (isValidFilter(filter) && hasWildcard(filter)) return (subject) => matches(filter, subject);
  const finds = finderOf(search);
  // Decoding every subject costs more than the search, and only other letters than ASCII need it.
  return finds && /[^ -~]/.test(search) ? (subject) => finds(fromWire(subject)) : finds;
}

/** The silent come first. Of two names that differ first in a number, the lower does. */
function isBefore(a: Node, b: Node): boolean {
  if (a.silent > 0 !== b.silent > 0) return a.silent > 0;
  let at = 0;
  while (at < a.key.length && a.key[at] === b.key[at]) at++;
  const ours = digitsAt(a.key, at), theirs = digitsAt(b.key, at);
  const isInNumber = (ours > 0 && theirs > 0) || digitsAt(a.key, at - 1) > 0;
  return isInNumber && ours !== theirs ? ours < theirs : a.key < b.key;
}

function digitsAt(text: string, start: number): number {
  let end = start;
  while (text[end] >= "0" && text[end] <= "9") end++;
  return end - start;
}

/** Sorting all of a wide branch would stall the relay, and nearly all fail the first test here. */
function keepFirst(first: Node[], node: Node, limit: number): void {
  if (first.length === limit && !isBefore(node, first[limit - 1])) return;
  let low = 0;
  for (let high = first.length; low < high;) {
    const middle = (low + high) >> 1;
    if (isBefore(node, first[middle])) high = middle;
    else low = middle + 1;
  }
  first.splice(low, 0, node);
  if (first.length > limit) first.pop();
}

function* rowsOf(parent: Node, depth: number): Generator<TreeRow> {
  if (!parent.inside) return;
  const { branches, first, own, limit } = parent.inside;
  for (const node of branches.values()) keepFirst(first, node, limit);
  for (const node of first) {
    const { key, subjects, silent } = node, isBranch = key.endsWith(".");
    const name = key.slice(parent.key.length, isBranch ? -1 : undefined) as WireText;
    yield {
      key,
      kind: isBranch ? "branch" : "subject",
      depth,
      label: printable(fromWire(name)),
      isOpen: isBranch ? node.inside !== undefined : undefined,
      detail: isBranch ? count(subjects) : undefined,
      rate: node.rate > 0 ? rate(node.rate) : "–",
      heard: heardText(node.quietMs),
      silence: silent === 0 ? undefined : isBranch ? `${count(silent)} silent` : "silent",
    };
    yield* rowsOf(node, depth + 1);
  }
  const more = own + branches.size - first.length;
  if (more > 0) yield { key: parent.key, kind: "more", depth, label: `${count(more)} more` };
}

/** A figure that changed at each refresh would make a sound site look restless. */
export function heardText(quietMs: number): string {
  return quietMs < 3000 ? "now" : `${span(quietMs)} ago`;
}
