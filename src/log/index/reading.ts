import {
  checksumHolds,
  countAt,
  ENVELOPE,
  flagsAt,
  offsetAt,
  RECORD_HEAD_BYTES,
  sizeAt,
  StoredRecord,
} from "../format.ts";
import { type IndexedMessage, viewMessage } from "./indexed_message.ts";
import type { OpenedEnvelope, Readable, ReadCache } from "./read_cache.ts";

/** Besides what a message counts for, its record has a head and perhaps an id. */
const USUAL_EXTRA_BYTES = 64;

/** Reads the message with that offset from the record at `position`, unless that is damaged. */
export function readMessage(
  cache: ReadCache,
  file: Readable,
  offset: number,
  position: number,
  likelyBytes: number,
): IndexedMessage | undefined {
  const known = cache.findEnvelope(file, position);
  if (known) return pick(known, offset);
  let window = cache.window(file, position, likelyBytes + USUAL_EXTRA_BYTES);
  let at = position - window.start;
  if (at + RECORD_HEAD_BYTES > window.length) return undefined;
  const size = sizeAt(window.words, at);
  if (size < RECORD_HEAD_BYTES || position + size > file.size) return undefined;
  if (at + size > window.length) {
    window = cache.window(file, position, size);
    at = position - window.start;
  }
  const { bytes, words } = window, first = offsetAt(words, at);
  if (at + size > window.length || !checksumHolds(bytes, words, at)) return undefined;
  if (offset < first || offset >= first + countAt(words, at)) return undefined;
  if ((flagsAt(words, at) & ENVELOPE) === 0) return viewMessage(bytes, words, at);
  const opened = cache.openEnvelope(file, position, new StoredRecord(bytes, words, at));
  return opened && pick(opened, offset);
}

function pick(
  { records: { bytes, words }, starts }: OpenedEnvelope,
  offset: number,
): IndexedMessage {
  return viewMessage(bytes, words, starts[offset - offsetAt(words, 0)]);
}
