import { Block, byteSize } from "../block.ts";
import { NO_TEXT, type WireText } from "../text.ts";
import { Expansion } from "./expansion.ts";
import {
  AT,
  checksumOf,
  type Codec,
  CODECS,
  ENVELOPE_VERSION,
  MAGIC,
  MAX_MESSAGES,
  MAX_SUBJECTS,
  TABLE_START,
  zlib,
} from "./format.ts";

/** Beyond this, compression gains little and a receiver waits longer for the first message. */
export const USUAL_ENVELOPE_BYTES = 256 << 10;

/** Four varints at their longest, and an entry's length in the table. */
const MESSAGE_OVERHEAD_BYTES = 14;

/** Gathers messages and packs them into one envelope. */
export class Packer {
  readonly #body = new Block(1024);
  readonly #indexes = new Map<WireText, number>();
  #count = 0;
  #plainBytes = TABLE_START;

  get count(): number {
    return this.#count;
  }

  /** An upper bound on the envelope's size, compressed or not. */
  get plainBytes(): number {
    return this.#plainBytes;
  }

  /** Whether a message of `bytes`, with its subject, reply and headers, keeps it in `maxBytes`. */
  fits(bytes: number, maxBytes: number): boolean {
    return this.#plainBytes + bytes + MESSAGE_OVERHEAD_BYTES <= maxBytes &&
      this.#count < MAX_MESSAGES && this.#indexes.size < MAX_SUBJECTS;
  }

  /** Copies a message, whose subjects must be valid. */
  add(
    subject: WireText,
    payload: string | Uint8Array,
    headers?: Uint8Array,
    reply: WireText = NO_TEXT,
  ): void {
    let index = this.#indexes.get(subject);
    if (index === undefined) this.#indexes.set(subject, index = this.#indexes.size);
    const body = this.#body, size = byteSize(payload), headerSize = headers?.length ?? 0;
    const bytes = reply.length + headerSize + size + MESSAGE_OVERHEAD_BYTES;
    body.grow(bytes);
    putVarint(body, index);
    putVarint(body, reply.length);
    putVarint(body, headerSize);
    putVarint(body, size);
    body.putWire(reply);
    if (headers) body.putBytes(headers);
    body.putData(payload, size);
    this.#count++;
    this.#plainBytes += subject.length + bytes;
  }

  /**
   * Makes the envelope, which the caller owns. If the data does not shrink it is stored with no
   * codec. `effort` "high" is for metered links, where bytes cost more than time.
   */
  pack(codec: Codec | undefined, effort: "low" | "high" = "low"): Uint8Array {
    const plain = this.#body.view();
    const compressed = codec ? compress(plain, codec, effort) : plain;
    const shrank = compressed.length < plain.length, body = shrank ? compressed : plain;
    const subjects = [...this.#indexes.keys()];
    const tableBytes = subjects.reduce((sum, subject) => sum + 2 + subject.length, 0);

    const envelope = new Block(TABLE_START + tableBytes + body.length), { words } = envelope;
    envelope.putWire(MAGIC);
    envelope.putByte(ENVELOPE_VERSION);
    words.setUint16(AT.codec, CODECS.indexOf(shrank ? codec : undefined), true);
    words.setUint16(AT.subjects, subjects.length, true);
    words.setUint32(AT.count, this.#count, true);
    words.setUint32(AT.size, plain.length, true);
    envelope.length = TABLE_START;
    for (const subject of subjects) {
      words.setUint16(envelope.length, subject.length, true);
      envelope.length += 2;
      envelope.putWire(subject);
    }
    envelope.putBytes(body);
    words.setUint32(AT.checksum, checksumOf(envelope.bytes), true);
    return envelope.bytes;
  }

  /** The messages gathered so far, borrowed until the next change. */
  contents(): Expansion {
    return new Expansion(this.#body.view(), [...this.#indexes.keys()], this.#count);
  }

  clear(): void {
    this.#body.length = this.#count = 0;
    this.#plainBytes = TABLE_START;
    this.#indexes.clear();
  }
}

function compress(plain: Uint8Array, codec: Codec, effort: "low" | "high"): Uint8Array {
  const { constants, gzipSync, zstdCompressSync } = zlib();
  if (codec === "gzip") return gzipSync(plain);
  const { ZSTD_c_compressionLevel: level, ZSTD_c_hashLog: hashLog } = constants;
  // The level's own hash table is meant for megabytes of input, and costs 15 MiB more.
  const params = effort === "high" ? { [level]: 9, [hashLog]: 17 } : { [level]: 1 };
  return zstdCompressSync(plain, { params });
}

function putVarint(block: Block, value: number): void {
  for (; value >= 128; value >>>= 7) block.putByte(value | 128);
  block.putByte(value);
}
