import { toWire } from "../../core/message/text.ts";
import type { MessageIndex } from "./message_index.ts";
import { Search } from "./search.ts";

export interface Purge {
  readonly filter?: string;
  /** Only the messages before this sequence. */
  readonly seq?: number;
  /** All but the newest so many. */
  readonly keep?: number;
}

/** Removes the messages that match, and gives their count. */
export function purge(index: MessageIndex, { filter = ">", seq, keep = 0 }: Purge): number {
  const before = index.messages, end = seq ?? Infinity;
  if (filter === ">" && keep === 0 && end > index.last) {
    index.clear();
    return before;
  }
  const search = new Search(index, [toWire(filter)]), first = search.next(0);
  const left = before - Math.max(search.count(0) - keep, 0);
  if (first === 0) return 0;
  index.walk(first, Math.min(end - 1, index.last), (offset, subject) => {
    if (index.messages > left && search.matches(subject)) index.remove(offset, subject);
    return index.messages > left;
  });
  return before - index.messages;
}
