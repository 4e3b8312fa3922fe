// Reads one page of each subject's newest message.
import type { WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { MessageIndex } from "../../log/index/message_index.ts";
import { Search } from "../../log/index/search.ts";
import {
  EMPTY_PAGE_BYTES,
  encodePage,
  entryBytes,
  type PageEntry,
} from "../../protocols/nats/wire/log_page.ts";
import type { Log } from "./log.ts";

/** Reading blocks the event loop, so a page ends after this many, even if its reader may see none. */
const MAX_READS = 10_000;

/** In the order of their offsets, from `from` on. The page's `next` is its `end` if there are no more. */
export function readLastPage(
  { storage: { epoch } }: Log,
  index: MessageIndex,
  reader: Origin,
  filter: WireText,
  from: number,
  maxBytes: number,
): Uint8Array {
  const all = new Search(index, [filter]).newestFrom(from, MAX_READS + 1),
    entries: PageEntry[] = [];
  const end = index.last + 1;
  let at = 0, room = maxBytes - EMPTY_PAGE_BYTES;
  for (; at < Math.min(MAX_READS, all.length); at++) {
    const message = index.read(all[at]), subject = message?.subject();
    if (!message || !reader.maySee(subject!)) continue;
    const entry: PageEntry = {
      kind: "message",
      offset: message.offset,
      count: 1,
      time: index.log.time.wallOf(message.stamp),
      subject: subject!,
      headers: message.headers().slice(),
      payload: message.payload().slice(),
    };
    if ((room -= entryBytes(entry)) < 0 && entries.length > 0) break;
    entries.push(entry);
  }
  return encodePage({ epoch, next: all[at] ?? end, end, entries });
}
