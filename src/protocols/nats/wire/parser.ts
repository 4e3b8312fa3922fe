import { wordsOf } from "../../../core/message/block.ts";
import type { PooledBlock } from "../../../core/message/block_pool.ts";
import { gather, releaseCarry } from "../../../core/message/carry.ts";
import { NotAuthorized, ProtocolError } from "../../../core/message/errors.ts";
import { COLUMNS } from "../../../core/message/message_list.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";
import type { Dialect } from "./dialect.ts";
import {
  CUT_BODY,
  CUT_LINE,
  isBlank,
  LONG_LINE,
  NO_LINE_END,
  type ParsedMessage,
  ParsedMessages,
  readMessages,
  type Terms,
  TOO_LARGE,
  UNWANTED_HEADERS,
} from "./message_line.ts";

export interface FrameHandler {
  /** Takes messages that follow each other, or the first so many, and gives their count. */
  onMessages?(messages: ParsedMessages): number;
  /** In place of `onMessages`, for one at a time. Either borrows them until it returns. */
  onMessage?(message: ParsedMessage): void;
  /** Any other line: the operation in capitals, and the rest without its outer blanks. */
  onControl(op: string, argument: WireText): void;
  /** A message of this many bytes goes past the end of the chunk, and will be gathered. */
  onCutMessage?(bytes: number): void;
  /** A frame that was gathered has been handled, and its buffer is free. */
  onCutFrameDone?(): void;
}

const { ROW, PAYLOAD_END } = COLUMNS;
const LF = 10;
/** In place of the offset after a frame. */
const CUT = -1;
const FAULTS: Record<string, string> = {
  [LONG_LINE]: "Maximum Control Line Exceeded",
  [TOO_LARGE]: "Maximum Payload Violation",
  [NO_LINE_END]: "Unknown Protocol Operation",
  [UNWANTED_HEADERS]: "Parser Error: HPUB needs headers to be set in CONNECT",
};

// Shared, so that idle parsers need no list of their own.
let spareList: ParsedMessages | undefined;

/**
 * Turns chunks of bytes into frames, with no I/O. A frame that lies within a chunk is handed out as
 * a view of it. Only one that is cut by a chunk's end is gathered in a buffer first.
 */
export class Parser implements Terms {
  readonly dialect: Dialect;
  readonly maxPayload: number;
  readonly maxControlLine: number;
  /** While set, any frame but CONNECT is refused at its first byte, so a stranger costs no buffer. */
  connectOnly = false;
  takesHeaders = true;

  readonly #handler: FrameHandler;
  #carry: PooledBlock | undefined;
  /** The length of the frame that is cut, or 0 while its first line is not complete. */
  #frameBytes = 0;
  #halted = false;

  constructor(
    dialect: Dialect,
    limits: Pick<Terms, "maxPayload" | "maxControlLine">,
    handler: FrameHandler,
  ) {
    this.dialect = dialect;
    this.maxPayload = limits.maxPayload;
    this.maxControlLine = limits.maxControlLine;
    this.#handler = handler;
  }

  /** Makes the running `feed` return after the current frame. */
  halt(): void {
    this.#halted = true;
  }

  /** Whether it has gathered a message that was not taken, so that `feed` needs no new bytes. */
  get hasWholeFrame(): boolean {
    return this.#carry?.length === this.#frameBytes;
  }

  /**
   * Parses `chunk` from `at`, and returns how far it got: to the end, unless it was halted.
   * After a ProtocolError the parser is of no further use.
   */
  feed(chunk: Uint8Array, at: number = 0): number {
    const words = wordsOf(chunk), end = chunk.length;
    this.#halted = false;
    if (this.#carry) at = this.#finishCutFrame(chunk, at);
    while (at < end && !this.#halted) {
      const next = this.#frames(chunk, words, at, end);
      if (next === CUT) this.#carry = gather(undefined, chunk.subarray(at));
      at = next === CUT ? end : next;
    }
    return at;
  }

  #finishCutFrame(chunk: Uint8Array, at: number): number {
    while (at < chunk.length || this.hasWholeFrame) {
      const wanted = this.#frameBytes > 0
        ? at + this.#frameBytes - this.#carry!.length
        : chunk.indexOf(LF, at) + 1 || chunk.length;
      const until = Math.min(wanted, chunk.length);
      const carry = this.#carry = gather(this.#carry, chunk.subarray(at, until), this.#frameBytes);
      at = until;
      if (carry.length < this.#frameBytes) break;
      const next = this.#frames(carry.bytes, carry.words, 0, carry.length);
      if (next === CUT) continue;
      if (next > 0) {
        this.release();
        this.#handler.onCutFrameDone?.();
      }
      break;
    }
    return at;
  }

  /** Gives back the buffer of a frame that is cut, once no more will be fed. */
  release(): void {
    releaseCarry(this.#carry);
    this.#carry = undefined;
  }

  /** Handles the frame at `at`, with all the messages that follow it, and returns where it stopped. */
  #frames(bytes: Uint8Array, words: DataView, at: number, end: number): number {
    if (this.connectOnly && !spells(bytes, at, end, "CONNECT")) throw new NotAuthorized();
    const list = spareList ?? new ParsedMessages();
    spareList = undefined;
    try {
      list.view.point(bytes, words);
      const fault = readMessages(list, at, end, this);
      // A frame that is not a sound message is judged when it comes first.
      if (list.count === 0) {
        if (!fault) return this.#controlFrame(bytes, at, end);
        if (fault === CUT_LINE) return this.#awaitLineEnd(false);
        if (fault === CUT_BODY) return this.#awaitBody(list.rows[PAYLOAD_END] + 2 - at);
        throw new ProtocolError(FAULTS[fault] ?? `Parser Error: ${fault}`);
      }
      const taken = this.#handler.onMessages?.(list) ?? this.#handOverEach(list);
      if (taken < list.count) this.halt();
      return taken === 0 ? at : list.rows[ROW * (taken - 1) + PAYLOAD_END] + 2;
    } finally {
      list.count = 0;
      list.view.release();
      spareList = list;
    }
  }

  #handOverEach(list: ParsedMessages): number {
    let taken = 0;
    while (taken < list.count && !this.#halted) {
      this.#handler.onMessage!(list.frameAt(taken++, this.dialect));
    }
    return taken;
  }

  #awaitBody(frameBytes: number): number {
    this.#frameBytes = frameBytes;
    this.#handler.onCutMessage?.(frameBytes);
    return CUT;
  }

  #controlFrame(bytes: Uint8Array, at: number, end: number): number {
    const { controls, plain, headed } = this.dialect;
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
    const lineLimit = start + 1 + this.maxControlLine + 2;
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
    if (overLimit) throw new ProtocolError(FAULTS[LONG_LINE]);
    this.#frameBytes = 0;
    return CUT;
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

function unknownOperation(): ProtocolError {
  return new ProtocolError(FAULTS[NO_LINE_END]);
}
