import { Block, free, wordsOf } from "../block.ts";
import { describe } from "../errors.ts";
import { MessageList } from "../message_list.ts";
import type { MessageView } from "../message_view.ts";
import { isAckSubject } from "../subject.ts";
import type { WireText } from "../text.ts";
import { badBatch, type Codec, type EnvelopeHeader, MAX_EXPANDED_BYTES, zlib } from "./format.ts";

/** With its subjects spelled out. A long subject used many times would otherwise multiply it. */
const MAX_SPELLED_OUT_BYTES = 2 * MAX_EXPANDED_BYTES;

/** Messages are laid out for their views in this much at a time. */
const SCRATCH_BYTES = 64 << 10, MAX_LISTED = 512;

/** For each message: its subject's index, and where its reply, headers and payload start and end. */
const FIELDS = 5;

/** Opens an envelope that has passed `inspectEnvelope`, or throws a `bad_batch` error. */
export function expandEnvelope(envelope: Uint8Array, header: EnvelopeHeader): Expansion {
  const { codec, expandedBytes, subjects, count, bodyStart } = header;
  // An expansion may outlive the borrowed envelope.
  let body = codec ? envelope.subarray(bodyStart) : new Uint8Array(envelope.subarray(bodyStart));
  try {
    if (codec) body = decompress(body, codec, expandedBytes);
  } catch (error) {
    throw badBatch(`it does not expand to its stated ${expandedBytes} bytes (${describe(error)})`);
  }
  if (body.length !== expandedBytes) {
    throw badBatch(`it expands to ${body.length} bytes, not its stated ${expandedBytes}`);
  }
  return new Expansion(body, subjects, count);
}

/**
 * What `zstdDecompressSync` and `gunzipSync` do, but for closing the engine when the input is bad.
 * Deno leaves that to the garbage collector, which is blind to the engine's native memory, so a run
 * of bad batches would take hundreds of megabytes.
 */
function decompress(body: Uint8Array, codec: Codec, maxOutputLength: number): Uint8Array {
  const { constants, createGunzip, createZstdDecompress } = zlib(), isZstd = codec === "zstd";
  // With room for all of it, the output is not gathered from pieces.
  const chunkSize = maxOutputLength + constants.Z_MIN_CHUNK;
  const engine = (isZstd ? createZstdDecompress : createGunzip)({ maxOutputLength, chunkSize });
  try {
    const finish = isZstd ? constants.ZSTD_e_end : constants.Z_FINISH;
    return (engine as unknown as SyncEngine)._processChunk(body, finish);
  } finally {
    engine.close();
  }
}

/** Node and Deno keep this for packages that drive an engine synchronously. */
interface SyncEngine {
  _processChunk(input: Uint8Array, flush: number): Uint8Array;
}

/** An envelope's messages. All are checked first, so that a bad batch delivers none of them. */
export class Expansion {
  /** The size of the largest message's headers and payload. */
  readonly largestBytes: number;
  /** The size of all messages with their subjects. */
  readonly spelledOutBytes: number;

  readonly #body: Uint8Array;
  readonly #subjects: readonly WireText[];
  readonly #fields: Int32Array;
  #at = 0;

  constructor(body: Uint8Array, subjects: readonly WireText[], count: number) {
    this.#body = body;
    this.#subjects = subjects;
    const fields = this.#fields = new Int32Array(FIELDS * count);
    let largest = 0, spelledOut = body.length;
    for (let i = 0; i < fields.length; i += FIELDS) {
      const index = fields[i] = this.#varint();
      const replySize = this.#varint(), headerSize = this.#varint(), size = this.#varint();
      fields[i + 1] = this.#at;
      fields[i + 2] = this.#at += replySize;
      fields[i + 3] = this.#at += headerSize;
      fields[i + 4] = this.#at += size;
      if (index >= subjects.length) throw badBatch("a message names no subject of the table");
      if (this.#at > body.length) throw badBatch("a message runs past the end");
      if (replySize > 4096) throw badBatch("a reply subject is too long");
      for (let at = fields[i + 1]; at < fields[i + 2]; at++) {
        if (body[at] <= 32) throw badBatch("a reply subject holds a blank or a line break");
      }
      if (isAckSubject(body, fields[i + 1], fields[i + 2])) {
        throw badBatch("a reply subject under $JS.ACK is reserved for JetStream");
      }
      largest = Math.max(largest, headerSize + size);
      spelledOut += subjects[index].length;
    }
    if (this.#at < body.length) throw badBatch(`it holds more than its stated ${count} messages`);
    if (spelledOut > MAX_SPELLED_OUT_BYTES) {
      throw badBatch(`with their subjects, its messages are over ${MAX_SPELLED_OUT_BYTES} bytes`);
    }
    this.largestBytes = largest;
    this.spelledOutBytes = spelledOut;
  }

  /** Gives its memory back at once, if that is worth it. It is of no use afterwards. */
  free(): void {
    if (this.#body.length >= SCRATCH_BYTES) free(this.#body);
  }

  /** Shows each message in order. The view is borrowed. */
  forEach(visit: (message: MessageView, subjectIndex: number) => void): void {
    for (const [messages, subjectIndexes] of this.lists()) {
      for (let i = 0; i < messages.count; i++) visit(messages.at(i), subjectIndexes[i]);
    }
  }

  /** Shows the messages some at a time, each with the index of its subject. Both are borrowed. */
  *lists(): Generator<[MessageList, number[]]> {
    const fields = this.#fields, words = wordsOf(this.#body), indexes: number[] = [];
    const list = new MessageList(Math.min(fields.length / FIELDS, MAX_LISTED)), { view } = list;
    // A view needs all its parts in one buffer: the table first, then the messages.
    const scratch = new Block(0), starts = [0];
    for (const subject of this.#subjects) starts.push(starts.at(-1)! + subject.length);
    const tableEnd = starts.at(-1)!;
    scratch.grow(tableEnd + Math.min(words.byteLength, SCRATCH_BYTES));
    for (const subject of this.#subjects) scratch.putWire(subject);

    for (let i = 0; i < fields.length;) {
      scratch.length = tableEnd;
      scratch.grow(fields[i + 4] - fields[i + 1] + 2);
      view.point(scratch.bytes, scratch.words);
      for (list.count = 0; i < fields.length && !list.isFull; i += FIELDS) {
        const index = fields[i], start = fields[i + 1], end = fields[i + 4];
        if (scratch.room < end - start + 2) break;
        const shift = scratch.length - start;
        scratch.putRange(words, start, end);
        scratch.putLineEnd();
        view.subjectStart = starts[index];
        view.subjectEnd = starts[index + 1];
        view.replyStart = start + shift;
        view.replyEnd = view.headerStart = fields[i + 2] + shift;
        view.payloadStart = fields[i + 3] + shift;
        view.payloadEnd = end + shift;
        indexes[list.count] = index;
        list.put(list.count++, view);
      }
      yield [list, indexes];
    }
  }

  #varint(): number {
    for (let value = 0, shift = 0; shift < 28; shift += 7) {
      if (this.#at >= this.#body.length) throw badBatch("it holds fewer messages than it states");
      const byte = this.#body[this.#at++];
      value |= (byte & 127) << shift;
      if (byte < 128) return value;
    }
    throw badBatch("a length is too large");
  }
}
