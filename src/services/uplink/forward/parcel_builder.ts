import { MAX_EXPANDED_BYTES } from "../../../core/message/batch/format.ts";
import { Packer, USUAL_ENVELOPE_BYTES } from "../../../core/message/batch/packer.ts";
import { type Entry, shortenHeaders } from "./entry.ts";
import { encodeParcel, type Run } from "./parcel.ts";

/** What a run or an envelope can add to the index, and a message to its envelope, at the most. */
const OVERHEAD_BYTES = 64;
/** Readings shrink by about this much, so this much more than the target is gathered. */
const EXPECTED_RATIO = 4;

interface BuiltParcel {
  readonly offset: number;
  readonly last: number;
  readonly bytes: Uint8Array;
}

/** Fills one parcel with stored envelopes as they are, and plain messages packed into new ones. */
export class ParcelBuilder {
  readonly #targetBytes: number;
  readonly #maxBytes: number;
  readonly #packer: Packer;
  readonly #envelopes: Uint8Array[] = [];
  readonly #runs: Run[] = [];
  #sealedBytes = 0;
  #count = 0;

  /** It takes no more once it has `targetBytes`, and never grows past `maxBytes`. */
  constructor(targetBytes: number, maxBytes: number, packer: Packer = new Packer()) {
    this.#packer = packer;
    this.#targetBytes = targetBytes;
    this.#maxBytes = maxBytes;
  }

  /** Whether an empty parcel has room for it. */
  static canHold(entry: Entry, maxBytes: number): boolean {
    return sizeOf(entry) + 2 * OVERHEAD_BYTES <= Math.min(maxBytes, MAX_EXPANDED_BYTES);
  }

  /** The messages in it. */
  get count(): number {
    return this.#count;
  }

  /** An entry with a `last` is a stored envelope. False means that the parcel is full. */
  add(entry: Entry): boolean {
    const { offset, last, time = 0 } = entry, size = sizeOf(entry);
    const runBytes = Math.min(EXPECTED_RATIO * this.#targetBytes, USUAL_ENVELOPE_BYTES);
    if (last || !this.#packer.fits(size, runBytes) || !this.#hasRoom(size)) this.#seal();
    const isFull = this.#sealedBytes >= this.#targetBytes || !this.#hasRoom(size);
    if (isFull && this.#count > 0) return false;

    if (last) this.#push(entry.payload);
    else this.#packer.add(entry.subject, entry.payload, shortenHeaders(entry.headers));
    const count = (last ?? offset) - offset + 1, run = this.#runs.at(-1);
    if (run?.time === time && run.offset + run.count === offset) run.count += count;
    else this.#runs.push({ offset, count, time });
    this.#count += count;
    return true;
  }

  /** It must not be empty. */
  build(): BuiltParcel {
    this.#seal();
    const { offset, count } = this.#runs.at(-1)!;
    const bytes = encodeParcel(this.#envelopes, this.#runs);
    return { offset: this.#runs[0].offset, last: offset + count - 1, bytes };
  }

  #hasRoom(size: number): boolean {
    const indexBytes = OVERHEAD_BYTES * (this.#runs.length / 2 + 1);
    return this.#sealedBytes + this.#packer.plainBytes + indexBytes + size <= this.#maxBytes;
  }

  #seal(): void {
    if (this.#packer.count === 0) return;
    this.#push(this.#packer.pack("zstd", "high"));
    this.#packer.clear();
  }

  #push(envelope: Uint8Array): void {
    this.#envelopes.push(envelope);
    this.#sealedBytes += envelope.length;
  }
}

function sizeOf({ subject, headers, payload }: Entry): number {
  return subject.length + headers.length + payload.length + OVERHEAD_BYTES;
}
