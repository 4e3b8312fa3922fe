// What a purge of a log asks of whoever is owed its messages.
import type { WireText } from "../core/message/text.ts";

/** The messages before the offset `before`, on all subjects or on those of `filter`. */
export interface PurgeRange {
  readonly before: number;
  readonly filter: WireText | undefined;
}

/** Someone who is owed a log's messages, as the hub is. */
export interface Creditor {
  /**
   * Calls `remove` once it is owed nothing in `range`. If it is, it rejects, or with `force` gives
   * those messages up, and tells `remove` how many they were.
   */
  waive(range: PurgeRange, force: boolean, remove: (owed: number) => Promise<void>): Promise<void>;
}
