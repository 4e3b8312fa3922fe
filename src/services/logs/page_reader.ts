// Reads one page of a log, as one reader may see it.
import { expandEnvelope } from "../../core/message/batch/expansion.ts";
import { inspectEnvelope } from "../../core/message/batch/format.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { ReadResult } from "../../log/chain.ts";
import type { StoredRecord } from "../../log/format.ts";
import {
  damagedEntry,
  EMPTY_PAGE_BYTES,
  encodePage,
  entryBytes,
  envelopeEntry,
  type PageEntry,
} from "../../protocols/nats/wire/log_page.ts";
import type { Log } from "./log.ts";

/** How far one request looks for something that its reader may see. */
const MAX_READS = 16;
/** Expanding blocks the event loop, so a page ends early after this much of it. */
const MAX_EXPANDED_BYTES = 2 << 20;

/** Whole entries from the one that holds `from`: one if there is any, and more while they fit. */
export async function readPage(
  log: Log,
  reader: Origin,
  from: number,
  maxBytes: number,
): Promise<Uint8Array> {
  using results = new DisposableStack();
  const { storage } = log, page = new PageBuilder(log, reader, from, maxBytes);
  for (let reads = 0; reads < MAX_READS && page.next <= storage.lastOffset; reads++) {
    const index = storage.indexed?.index;
    if (index && page.next >= storage.firstOffset && page.next < index.first) {
      page.next = index.first;
    }
    page.fill(results.adopt(await storage.read(page.next, maxBytes), (result) => result.free()));
    if (page.entries.length > 0) break;
  }
  const { next, entries } = page;
  return encodePage({ epoch: storage.epoch, next, end: storage.lastOffset + 1, entries });
}

class PageBuilder {
  readonly entries: PageEntry[] = [];
  next: number;

  readonly #log: Log;
  readonly #reader: Origin;
  #room: number;
  #expandedBytes = 0;

  constructor(log: Log, reader: Origin, from: number, maxBytes: number) {
    this.#log = log;
    this.#reader = reader;
    this.next = from;
    this.#room = maxBytes - EMPTY_PAGE_BYTES;
  }

  fill({ each, damaged, next }: ReadResult): void {
    const lost = damaged.map(({ first, last }) => damagedEntry(first, last - first + 1));
    this.#expandedBytes = 0;
    for (const record of each()) {
      while (lost.length > 0 && lost[0].offset < record.offset) {
        if (!this.#add(lost.shift()!)) return;
      }
      if (!this.#visible(record).every((entry) => this.#add(entry))) return;
      this.next = record.offset + record.count;
      if (this.#expandedBytes >= MAX_EXPANDED_BYTES) return;
    }
    if (lost.every((entry) => this.#add(entry))) this.next = next;
  }

  #add(entry: PageEntry): boolean {
    this.#room -= entryBytes(entry);
    if (this.#room < 0 && this.entries.length > 0) return false;
    this.entries.push(entry);
    this.next = entry.offset + entry.count;
    return true;
  }

  #visible(record: StoredRecord): PageEntry[] {
    const { offset, count, time, subject, headers, payload } = record;
    if (!record.isEnvelope) {
      if (!this.#reader.maySee(subject) || !this.#exists(offset)) return [];
      return [{ kind: "message", offset, count, time, subject, headers, payload }];
    }
    try {
      return this.#visibleOfEnvelope(record);
    } catch {
      // Its producer lied about what is inside, which nobody has had reason to check until now.
      return [damagedEntry(offset, count)];
    }
  }

  /** A message that has been removed stays in its segment for a while. */
  #exists(offset: number): boolean {
    return this.#log.storage.indexed?.index.has(offset) ?? true;
  }

  #countExisting({ offset, count }: StoredRecord): number {
    if (!this.#log.storage.indexed) return count;
    let existing = 0;
    for (let at = offset; at < offset + count; at++) if (this.#exists(at)) existing++;
    return existing;
  }

  #visibleOfEnvelope(record: StoredRecord): PageEntry[] {
    const header = inspectEnvelope(record.payload);
    const allowed = header.subjects.map((subject) => this.#reader.maySee(subject));
    const existing = this.#countExisting(record);
    if (!allowed.includes(false) && existing === record.count) return [envelopeEntry(record)];
    if (!allowed.includes(true) || existing === 0) return [];
    this.#log.counts.readExpansions++;
    this.#expandedBytes += header.expandedBytes;
    const entries: PageEntry[] = [];
    let offset = record.offset - 1;
    expandEnvelope(record.payload, header).forEach((message, i) => {
      if (++offset < this.next || !allowed[i] || !this.#exists(offset)) return;
      entries.push({
        kind: "message",
        offset,
        count: 1,
        time: record.time,
        subject: header.subjects[i],
        headers: message.headers().slice(),
        payload: message.payload().slice(),
      });
    });
    return entries;
  }
}
