import type { Block } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import type { WireText } from "../../../core/message/text.ts";
import { putAddress } from "./delivery.ts";

const PUB_SPACE = 0x20425550, OP_BYTES = 4, CRLF = 0x0a0d, SPACE = 32;
const MAX_MESSAGES = 2048, MAX_SIZE_DIGITS = 4;
/** A size of one digit and two line ends. */
const SHORTEST_REST_BYTES = 5;

/**
 * The plain PUBs that directly follow a message in its chunk and repeat its subject, as a sensor's
 * or a log shipper's do. They need no lookup, so one tight loop reads them and one delivers them.
 * A frame that is unusual in any way ends the train, and is left to the parser.
 */
export class Train {
  count = 0;
  /** Its payloads together. */
  bodyBytes = 0;

  readonly #maxSize: number;
  readonly #maxSubjectBytes: number;
  /** Where each frame starts, and where the last one ends. */
  readonly #starts = new Int32Array(MAX_MESSAGES + 1);

  constructor(maxSize: number, maxControlLine: number) {
    this.#maxSize = maxSize;
    this.#maxSubjectBytes = maxControlLine - 1 - MAX_SIZE_DIGITS;
  }

  /** Whether the next frame begins just as `leader` did, with "PUB", its subject and a space. */
  follows(leader: MessageView): boolean {
    const { bytes, words, subjectStart, subjectEnd } = leader, head = subjectStart - OP_BYTES;
    return repeats(leader, head, subjectEnd + 1 - head, leader.frameEnd) &&
      words.getInt32(head, true) === PUB_SPACE && bytes[subjectEnd] === SPACE &&
      subjectEnd - subjectStart <= this.#maxSubjectBytes;
  }

  /** Takes a train that `follows` away from the parser, or as much as `sizeFor` has in `roomBytes`. */
  gather(leader: MessageView, roomBytes: number, sidBytes: number): void {
    const { bytes, words, inputEnd } = leader, starts = this.#starts, maxSize = this.#maxSize;
    const head = leader.subjectStart - OP_BYTES, headBytes = leader.subjectEnd + 1 - head;
    let at = starts[0] = leader.frameEnd, count = 0, bodyBytes = 0;
    while (count < MAX_MESSAGES && repeats(leader, head, headBytes, at)) {
      const sizeStart = at + headBytes;
      let sizeEnd = sizeStart, size = 0;
      for (; sizeEnd < sizeStart + MAX_SIZE_DIGITS; sizeEnd++) {
        const digit = bytes[sizeEnd] - 48;
        if (digit < 0 || digit > 9) break;
        size = size * 10 + digit;
      }
      const next = sizeEnd + 2 + size + 2;
      if (sizeEnd === sizeStart || size > maxSize || next > inputEnd) break;
      if (words.getUint16(sizeEnd, true) !== CRLF) break;
      if (words.getUint16(next - 2, true) !== CRLF) break;
      if ((roomBytes -= next - at + 1 + sidBytes) < 0) break;
      bodyBytes += size;
      at = starts[++count] = next;
    }
    this.count = count;
    this.bodyBytes = bodyBytes;
    leader.frameEnd = at;
  }

  /** The size of its MSGs, with a sid of that length. */
  sizeFor(sidBytes: number): number {
    return this.#starts[this.count] - this.#starts[0] + this.count * (1 + sidBytes);
  }

  /** Writes a MSG for each PUB, of which there must be one. They all begin as the first does. */
  put(block: Block, leader: MessageView, sid: WireText): void {
    const { words } = leader, { count } = this, starts = this.#starts, address = block.length;
    const restAt = OP_BYTES + leader.subjectEnd - leader.subjectStart;
    putAddress(block, leader, sid, false);
    const addressEnd = block.length;
    block.putRun(words, starts[0] + restAt, starts[1]);
    for (let i = 1; i < count; i++) {
      block.putRun(block.words, address, addressEnd);
      block.putRun(words, starts[i] + restAt, starts[i + 1]);
    }
  }
}

/** Whether a frame at `at` begins like the one at `head`. Subjects tend to differ near their ends. */
function repeats(leader: MessageView, head: number, headBytes: number, at: number): boolean {
  if (at + headBytes + SHORTEST_REST_BYTES > leader.inputEnd) return false;
  const { words } = leader;
  for (let i = headBytes - 4; i > 0; i -= 4) {
    if (words.getInt32(head + i, true) !== words.getInt32(at + i, true)) return false;
  }
  return words.getInt32(head, true) === words.getInt32(at, true);
}
