// Turns the entries of a page into what `replay` and `batches` yield.
import { expandEnvelope } from "../core/message/batch/expansion.ts";
import {
  badBatch,
  type Codec,
  inspectEnvelope,
  MAX_EXPANDED_BYTES,
  MAX_SUBJECT_BYTES,
} from "../core/message/batch/format.ts";
import { Packer, USUAL_ENVELOPE_BYTES } from "../core/message/batch/packer.ts";
import { describe, type ErrorCode, RelayError } from "../core/message/errors.ts";
import type { MessageHeaders } from "../core/message/headers.ts";
import { isLiteralSubject } from "../core/message/subject.ts";
import { fromWire, utf8Decoder, type WireText } from "../core/message/text.ts";
import type { PageEntry } from "../protocols/nats/wire/log_page.ts";
import type { LogBatch, LogRecord } from "./log_types.ts";
import { borrows } from "./message.ts";
import { keepSubject, readHeaders } from "./not_utf8.ts";

type Decode<T> = ((bytes: Uint8Array) => T) | undefined;

class ReplayedRecord<T> implements LogRecord<T> {
  constructor(
    readonly offset: number,
    readonly time: number,
    readonly subject: string,
    readonly headers: MessageHeaders | undefined,
    readonly codec: Codec | undefined,
    readonly data: T,
  ) {}

  text(this: LogRecord<Uint8Array>): string {
    return utf8Decoder.decode(this.data);
  }

  json<Value>(this: LogRecord<Uint8Array>): Value {
    return JSON.parse(this.text());
  }
}

/** The entry's messages from offset `from` on, with an error in the place of any that fail. */
export function recordsOf<T>(
  entry: PageEntry,
  from: number,
  decode: Decode<T>,
): (LogRecord<T> | RelayError)[] {
  if (entry.kind === "damaged") return [damaged(entry)];
  const records: (LogRecord<T> | RelayError)[] = [];
  let offset = entry.offset;
  const add = (
    wire: WireText,
    subject: string,
    block: Uint8Array,
    payload: Uint8Array,
    codec?: Codec,
  ): void => {
    let data: T;
    try {
      data = decode ? decode(payload) : payload.slice() as T;
    } catch (error) {
      records.push(unreadable("decode_failed", { offset, count: 1 }, error));
      return;
    }
    if (typeof data === "object" && data !== null && borrows(data, payload)) {
      const why = "decode returned a view of bytes that it only borrows, so copy them with slice()";
      records.push(unreadable("borrowed_bytes", { offset, count: 1 }, why));
      return;
    }
    const headers = block.length > 0 ? readHeaders(block) : undefined;
    const record = new ReplayedRecord(offset, entry.time, subject, headers, codec, data);
    keepSubject(record, wire);
    records.push(record);
  };
  if (entry.kind === "message") {
    add(entry.subject, fromWire(entry.subject), entry.headers, entry.payload);
    return records;
  }
  try {
    const header = inspectEnvelope(entry.payload), subjects = header.subjects.map(fromWire);
    if (header.count !== entry.count) throw badBatch("its count is not the log's");
    expandEnvelope(entry.payload, header).forEach((message, i) => {
      if (offset >= from) {
        add(header.subjects[i], subjects[i], message.headers(), message.payload(), header.codec);
      }
      offset++;
    });
    return records;
  } catch (error) {
    return [unreadable("bad_batch", entry, error)];
  }
}

/** Envelopes as they are, and each run of plain messages in a new one with no codec. */
export function* batchesOf(entries: readonly PageEntry[]): Generator<LogBatch | RelayError> {
  const packer = new Packer();
  let first = entries[0];
  for (const entry of entries) {
    const { kind, subject, headers, payload } = entry;
    const bytes = subject.length + headers.length + payload.length;
    const isPackable = kind === "message" && isLiteralSubject(subject) &&
      subject.length <= MAX_SUBJECT_BYTES && bytes + 64 <= MAX_EXPANDED_BYTES;
    const continuesRun = isPackable && entry.offset === first.offset + packer.count &&
      packer.fits(bytes, USUAL_ENVELOPE_BYTES);
    if (packer.count > 0 && !continuesRun) {
      yield batchOf(first, packer.pack(undefined));
      packer.clear();
    }
    if (isPackable) {
      if (packer.count === 0) first = entry;
      packer.add(subject, payload, headers);
    } else if (kind === "envelope") yield batchOf(entry, payload.slice());
    else if (kind === "damaged") yield damaged(entry);
    else {
      const why = "no batch can hold a message of this size or subject, though replay reads it";
      yield unreadable("bad_batch", entry, why);
    }
  }
  if (packer.count > 0) yield batchOf(first, packer.pack(undefined));
}

function batchOf(entry: PageEntry, bytes: Uint8Array): LogBatch | RelayError {
  try {
    const { count, codec, subjects } = inspectEnvelope(bytes), { offset, time } = entry;
    return { offset, count, time, codec, subjects: subjects.map(fromWire), bytes };
  } catch (error) {
    return unreadable("bad_batch", entry, error);
  }
}

function damaged(entry: PageEntry): RelayError {
  return unreadable("storage_failed", entry, "the relay's copy is damaged");
}

function unreadable(
  code: ErrorCode,
  { offset, count }: { offset: number; count: number },
  cause: unknown,
): RelayError {
  const what = count === 1 ? `offset ${offset}` : `offsets ${offset} to ${offset + count - 1}`;
  const remedy = `Go on from ${offset + count}, or pass onError`;
  const options = cause instanceof Error ? { cause } : undefined;
  return new RelayError(code, `Cannot read ${what}: ${describe(cause)}. ${remedy}`, options);
}
