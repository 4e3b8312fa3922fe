import { Block, wordsOf } from "../../../core/message/block.ts";
import { NotAuthorized, ProtocolError } from "../../../core/message/errors.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";
import type { Dialect } from "./dialect.ts";
import { INCOMPLETE, isBlank, ParsedMessage, readMessageLine } from "./message_line.ts";

export interface FrameHandler {
  /** `message` is borrowed until this returns, and its bytes until `onBytesDone`. */
  onMessage(message: ParsedMessage): void;
  /** Any other line: the operation in capitals, and the rest without its outer blanks. */
  onControl(op: string, argument: WireText): void;
  /** A message of this many bytes goes past the end of the chunk, and will be gathered. */
  onCutMessage?(bytes: number): void;
  /** Called after a frame that was gathered, and as `feed` returns or throws. */
  onBytesDone?(wereGathered: boolean): void;
}

interface ParserLimits {
  readonly maxPayload: number;
  /** Counts a line's arguments, as nats-server does: not its operation or its line end. */
  readonly maxControlLine: number;
}

const LF = 10, CRLF = 0x0a0d, LOWER_CASE = 0x20202020;
/** In place of the offset after a frame. */
const PUT_BACK = -2;
const MAX_SPARE_BYTES = 2 << 20;

/** A carry buffer that no parser is using, so that idle parsers need none of their own. */
let spareCarry: Block | undefined;

/**
 * Turns chunks of bytes into frames, with no I/O. A frame that lies within a chunk is handed out as
 * a view of it. Only one that is cut by a chunk's end is gathered in a buffer first.
 */
export class Parser {
  /** While set, any frame but CONNECT is refused at its first byte, so a stranger costs no buffer. */
  connectOnly = false;

  readonly #dialect: Dialect;
  readonly #limits: ParserLimits;
  readonly #handler: FrameHandler;
  readonly #plainOp: number;
  readonly #headedOp: number;
  readonly #message = new ParsedMessage();
  #carry: Block | undefined;
  /** The length of the frame that is cut, or 0 while its first line is not complete. */
  #frameBytes = 0;
  #halted = false;
  #isPutBack = false;

  constructor(dialect: Dialect, limits: ParserLimits, handler: FrameHandler) {
    this.#dialect = dialect;
    this.#limits = limits;
    this.#handler = handler;
    this.#plainOp = packOp(dialect.plain);
    this.#headedOp = packOp(dialect.headed);
  }

  /** Makes the running `feed` return after the current frame. */
  halt(): void {
    this.#halted = true;
  }

  /** From `onMessage`: halts before that message, so that the next `feed` begins with it. */
  putBack(): void {
    this.#isPutBack = true;
    this.halt();
  }

  /** Whether it has gathered a message that was put back, so that `feed` needs no new bytes. */
  get hasWholeFrame(): boolean {
    return this.#carry?.length === this.#frameBytes;
  }

  /**
   * Parses `chunk` from `start`, and returns how far it got: to the end, unless it was halted.
   * After a ProtocolError the parser is of no further use.
   */
  feed(chunk: Uint8Array, start: number = 0): number {
    try {
      return this.#frames(chunk, start);
    } finally {
      this.#message.release();
      this.#handler.onBytesDone?.(false);
    }
  }

  #frames(chunk: Uint8Array, at: number): number {
    const words = wordsOf(chunk), end = chunk.length;
    this.#halted = this.#isPutBack = false;
    if (this.#carry) at = this.#finishCutFrame(this.#carry, chunk, at);
    while (at < end && !this.#halted) {
      const next = this.#frame(chunk, words, at, end);
      if (next >= 0) at = next;
      else if (next === INCOMPLETE) {
        this.#keep(chunk.subarray(at));
        at = end;
      }
    }
    return at;
  }

  #keep(part: Uint8Array): void {
    if (!this.#carry) {
      this.#carry = spareCarry ?? new Block(0);
      spareCarry = undefined;
    }
    this.#carry.grow(part.length);
    this.#carry.putBytes(part);
  }

  #finishCutFrame(carry: Block, chunk: Uint8Array, at: number): number {
    while (at < chunk.length || this.hasWholeFrame) {
      const wanted = this.#frameBytes > 0
        ? at + this.#frameBytes - carry.length
        : chunk.indexOf(LF, at) + 1 || chunk.length;
      const until = Math.min(wanted, chunk.length);
      // Doubling its way up would leave as much again to the garbage collector.
      if (this.#frameBytes < MAX_SPARE_BYTES) carry.grow(this.#frameBytes - carry.length);
      this.#keep(chunk.subarray(at, until));
      at = until;
      if (carry.length < this.#frameBytes) break;
      const next = this.#frame(carry.bytes, carry.words, 0, carry.length);
      if (next === INCOMPLETE) continue;
      if (next !== PUT_BACK) this.#freeCarry(carry);
      break;
    }
    return at;
  }

  #freeCarry(carry: Block): void {
    this.#handler.onBytesDone?.(true);
    carry.length = 0;
    if (carry.bytes.length <= MAX_SPARE_BYTES) spareCarry = carry;
    this.#carry = undefined;
  }

  /** Handles the frame at `at`, and returns the offset after it. */
  #frame(bytes: Uint8Array, words: DataView, at: number, end: number): number {
    if (this.connectOnly && !spells(bytes, at, end, "CONNECT")) throw new NotAuthorized();
    if (at + 5 <= end) {
      const word = words.getInt32(at, true) | LOWER_CASE;
      const headed = word === this.#headedOp;
      const opBytes = headed ? 4 : this.#dialect.plain.length;
      const op = opBytes === 3 ? word & 0xffffff : word;
      if ((headed || op === this.#plainOp) && isBlank(bytes[at + opBytes])) {
        this.#message.point(bytes, words);
        this.#message.headed = headed;
        return this.#messageFrame(at, at + opBytes, end);
      }
    }
    return this.#controlFrame(bytes, at, end);
  }

  #messageFrame(start: number, opEnd: number, end: number): number {
    const message = this.#message;
    const lineLimit = opEnd + 1 + this.#limits.maxControlLine + 2;
    if (readMessageLine(message, opEnd, Math.min(end, lineLimit), this.#dialect) === INCOMPLETE) {
      return this.#awaitLineEnd(end >= lineLimit);
    }
    if (message.size > this.#limits.maxPayload) {
      throw new ProtocolError("Maximum Payload Violation");
    }
    const frameEnd = message.payloadEnd + 2;
    if (frameEnd > end) {
      this.#frameBytes = frameEnd - start;
      this.#handler.onCutMessage?.(this.#frameBytes);
      return INCOMPLETE;
    }
    if (message.words.getUint16(message.payloadEnd, true) !== CRLF) throw unknownOperation();
    this.#handler.onMessage(message);
    return this.#isPutBack ? PUT_BACK : frameEnd;
  }

  #controlFrame(bytes: Uint8Array, at: number, end: number): number {
    const { controls, plain, headed } = this.#dialect;
    const op = controls.find((name) => spells(bytes, at, end, name));
    if (op === undefined || at + op.length >= end) {
      // Garbage is refused at once, as it may never bring a line end.
      const begun = op !== undefined ||
        (end - at <= 4 && (spells(bytes, at, end, plain) || spells(bytes, at, end, headed)));
      if (!begun) throw unknownOperation();
      return this.#awaitLineEnd(false);
    }
    let start = at + op.length;
    if (!isBlank(bytes[start]) && !RUN_ON_OPS.includes(op)) throw unknownOperation();
    const lineLimit = start + 1 + this.#limits.maxControlLine + 2;
    const searchEnd = Math.min(end, lineLimit);
    let lineEnd = start;
    while (lineEnd < searchEnd && bytes[lineEnd] !== LF) lineEnd++;
    if (lineEnd === searchEnd) return this.#awaitLineEnd(end >= lineLimit);

    let stop = lineEnd;
    while (stop > start && (isBlank(bytes[stop - 1]) || bytes[stop - 1] === 13)) stop--;
    while (start < stop && isBlank(bytes[start])) start++;
    this.#handler.onControl(op, readWire(bytes, start, stop));
    return lineEnd + 1;
  }

  #awaitLineEnd(overLimit: boolean): number {
    if (overLimit) throw new ProtocolError("Maximum Control Line Exceeded");
    this.#frameBytes = 0;
    return INCOMPLETE;
  }
}

/** nats-server needs no blank after these. */
const RUN_ON_OPS = ["PING", "PONG", "+OK", "CONNECT", "INFO"];

/** Whether the bytes from `at` spell `op` in any case, as far as they go. */
function spells(bytes: Uint8Array, at: number, end: number, op: string): boolean {
  for (let i = 0; i < op.length && at + i < end; i++) {
    const byte = bytes[at + i];
    if ((byte >= 97 && byte <= 122 ? byte - 32 : byte) !== op.charCodeAt(i)) return false;
  }
  return true;
}

/** An operation's lower-case letters as one little-endian word. */
function packOp(op: string): number {
  return [...op.toLowerCase()].reduceRight((word, char) => word << 8 | char.charCodeAt(0), 0);
}

function unknownOperation(): ProtocolError {
  return new ProtocolError("Unknown Protocol Operation");
}
