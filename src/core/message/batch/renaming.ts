import { Block } from "../block.ts";
import type { WireText } from "../text.ts";
import { AT, checksumOf, type EnvelopeHeader, TABLE_START } from "./format.ts";

/** A copy with `subjects` for its table. Messages refer to that by index, so they stay compressed. */
export function withSubjects(
  envelope: Uint8Array,
  { bodyStart }: EnvelopeHeader,
  subjects: readonly WireText[],
): Uint8Array {
  const body = envelope.subarray(bodyStart);
  const tableBytes = subjects.reduce((sum, subject) => sum + 2 + subject.length, 0);
  const copy = new Block(TABLE_START + tableBytes + body.length);
  copy.putBytes(envelope.subarray(0, TABLE_START));
  for (const subject of subjects) {
    copy.words.setUint16(copy.length, subject.length, true);
    copy.length += 2;
    copy.putWire(subject);
  }
  copy.putBytes(body);
  copy.words.setUint32(AT.checksum, checksumOf(copy.bytes), true);
  return copy.bytes;
}
