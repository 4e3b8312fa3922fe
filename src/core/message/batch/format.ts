// The layout in docs/internals/envelope-format.md. Nothing here opens the compressed bytes.
import { wordsOf } from "../block.ts";
import { RelayError } from "../errors.ts";
import type { MessageView } from "../message_view.ts";
import { isLiteralSubject } from "../subject.ts";
import { readWire, type WireText } from "../text.ts";

/** How a batch is compressed. */
export type Codec = "zstd" | "gzip";

export const ENVELOPE_SUBJECT = "$SKERRY.BATCH" as WireText;
export const ENVELOPE_VERSION = 1;
export const MAGIC = "SKB";
/** By the byte that names them. A batch that only wants one acknowledgement has none. */
export const CODECS: readonly (Codec | undefined)[] = [undefined, "zstd", "gzip"];

export const AT = { version: 3, checksum: 4, codec: 8, subjects: 10, count: 12, size: 16 } as const;
export const TABLE_START = 20;

export const MAX_MESSAGES = 16_384;
export const MAX_SUBJECTS = 4096;
export const MAX_SUBJECT_BYTES = 4096;
export const MAX_EXPANDED_BYTES = 2 << 20;

/** What an envelope says outside its compressed bytes. */
export interface EnvelopeHeader {
  readonly codec: Codec | undefined;
  readonly count: number;
  readonly expandedBytes: number;
  readonly subjects: readonly WireText[];
  readonly bodyStart: number;
}

/** Loaded at first use, as a relay that sees no batch should not pay for it. */
export function zlib(): typeof import("node:zlib") {
  return process.getBuiltinModule("node:zlib");
}

export function isEnvelope(message: MessageView): boolean {
  const { bytes, subjectStart } = message;
  if (message.subjectEnd - subjectStart !== ENVELOPE_SUBJECT.length) return false;
  for (let i = 0; i < ENVELOPE_SUBJECT.length; i++) {
    if (bytes[subjectStart + i] !== ENVELOPE_SUBJECT.charCodeAt(i)) return false;
  }
  return true;
}

export function checksumOf(envelope: Uint8Array): number {
  return zlib().crc32(envelope.subarray(AT.codec));
}

export function badBatch(why: string): RelayError {
  return new RelayError("bad_batch", `Invalid Batch: ${why}`);
}

/** Checks all that can be checked without expanding, and throws a `bad_batch` error. */
export function inspectEnvelope(envelope: Uint8Array): EnvelopeHeader {
  if (envelope.length < TABLE_START || readWire(envelope, 0, AT.version) !== MAGIC) {
    throw badBatch("it is not an envelope");
  }
  const words = wordsOf(envelope), version = envelope[AT.version];
  if (version !== ENVELOPE_VERSION) {
    throw badBatch(`version ${version} is unknown; this release reads ${ENVELOPE_VERSION}`);
  }
  if (words.getUint32(AT.checksum, true) !== checksumOf(envelope)) {
    throw badBatch("the checksum is wrong");
  }
  const codec = words.getUint16(AT.codec, true);
  if (codec >= CODECS.length) throw badBatch(`codec ${codec} is unknown`);
  const count = within("message count", words.getUint32(AT.count, true), MAX_MESSAGES);
  const expandedBytes = within("expanded size", words.getUint32(AT.size, true), MAX_EXPANDED_BYTES);
  const tableSize = within("subject count", words.getUint16(AT.subjects, true), MAX_SUBJECTS);

  const subjects: WireText[] = [];
  let at = TABLE_START;
  while (subjects.length < tableSize) {
    const end = at + 2 > envelope.length ? Infinity : at + 2 + words.getUint16(at, true);
    if (end > envelope.length) throw badBatch("the subject table is cut short");
    const subject = readWire(envelope, at + 2, end);
    within("subject length", subject.length, MAX_SUBJECT_BYTES);
    if (!isLiteralSubject(subject) || subject === ENVELOPE_SUBJECT) {
      throw badBatch(`subject ${subjects.length} of the table is invalid`);
    }
    subjects.push(subject);
    at = end;
  }
  return { codec: CODECS[codec], count, expandedBytes, subjects, bodyStart: at };
}

function within(what: string, value: number, max: number): number {
  if (value < 1 || value > max) throw badBatch(`the ${what} ${value} is not from 1 to ${max}`);
  return value;
}
