import { describe, RelayError } from "../../core/message/errors.ts";
import { toWire } from "../../core/message/text.ts";
import type { LogStorage } from "../log.ts";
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

/** Resolves once no crash can undo a purge of the log's index. Rejects with `unsavedPurge`. */
export async function syncPurge(storage: LogStorage): Promise<void> {
  const journal = storage.indexed?.journal;
  try {
    // On a full disk, the journal can be written only once the purge has made room.
    await journal?.sync().catch(() => storage.tidy().then(() => journal.sync()));
  } catch (cause) {
    throw unsavedPurge(cause);
  }
}

/** A bare error from the disk would let the caller think that the messages are still there. */
export function unsavedPurge(cause: unknown): RelayError {
  const news = "The messages were removed, but a restart may bring them back";
  return new RelayError("storage_failed", `${news}. ${describe(cause)}, and purge again`, {
    cause,
  });
}
