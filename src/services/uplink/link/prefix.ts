import { Block } from "../../../core/message/block.ts";
import { FilterSet } from "../../../core/message/filter_set.ts";
import { MessageList } from "../../../core/message/message_list.ts";
import { composeMessage, MessageView } from "../../../core/message/message_view.ts";
import { covers, splits, startsWith } from "../../../core/message/subject.ts";
import { partsWithin } from "../../../core/message/subject_rule.ts";
import { toWire, type WireText } from "../../../core/message/text.ts";

const INBOXES = ["_INBOX.>", "_R_.>", "_GR_.>"] as WireText[];
const DOLLAR = 36, SCRATCH_BYTES = 64 << 10;

/** Spells the site's subjects as the hub knows them, and the other way round. */
export class Prefix {
  /** It ends in a dot. */
  readonly #text: WireText;
  readonly #shared: readonly WireText[];
  readonly #unchanged: FilterSet;
  /** Put before a reply subject from outside the prefix, so that the answer finds its way back. */
  readonly #foreign: WireText;
  readonly #scratch = new Block(SCRATCH_BYTES);
  readonly #renamed = new MessageView();

  /** `token` is random. */
  constructor(prefix: string, shared: readonly string[], token: string) {
    this.#text = toWire(`${prefix}.`);
    this.#shared = shared.map(toWire);
    this.#unchanged = new FilterSet([...INBOXES, ...this.#shared]);
    this.#foreign = `_R_.${token}.` as WireText;
  }

  toHub(subject: WireText): WireText {
    if (subject.startsWith(this.#foreign)) return subject.slice(this.#foreign.length) as WireText;
    return this.#isWhollyUnchanged(subject) ? subject : this.#text + subject as WireText;
  }

  /** The hub's filters for what a site's filter asks for. A leading wildcard asks for no inbox. */
  filtersAtHub(filter: WireText): WireText[] {
    if (this.#isWhollyUnchanged(filter)) return [filter];
    return [...new Set([this.#text + filter as WireText, ...partsWithin(this.#shared, filter)])];
  }

  /** Site's filters that cover all that a hub's filter asks for. */
  filtersAtSite(filter: WireText): WireText[] {
    const ours = partsWithin([`${this.#text}>` as WireText], filter)
      .map((part) => part.slice(this.#text.length));
    return [filter, this.#foreign + filter, ...ours] as WireText[];
  }

  /** Whether only some subjects of a site's `filter` are shared. */
  splits(filter: WireText): boolean {
    return splits(this.#shared, filter);
  }

  /** The message in the hub's spelling. It is borrowed until the next call. */
  leave(message: MessageView): MessageView {
    const most = message.subjectEnd - message.subjectStart + message.replyEnd - message.replyStart +
      2 * this.#text.length + message.size + 2;
    const block = most <= SCRATCH_BYTES ? this.#scratch : new Block(most), renamed = this.#renamed;
    block.length = renamed.subjectStart = 0;
    renamed.point(block.bytes, block.words);
    this.#putAtHub(block, message, message.subjectStart, message.subjectEnd);
    renamed.subjectEnd = renamed.replyStart = block.length;
    if (message.hasReply) this.#putAtHub(block, message, message.replyStart, message.replyEnd);
    renamed.replyEnd = renamed.headerStart = block.length;
    renamed.payloadStart = block.length + message.headerSize;
    renamed.payloadEnd = block.length + message.size;
    block.putRange(message.words, message.headerStart, message.payloadEnd + 2);
    return renamed;
  }

  /** Takes the prefix off a message's subject. False if the subject is none of this site's. */
  enter(message: MessageView): boolean {
    const start = this.#startAtSite(message.bytes, message.subjectStart, message.subjectEnd);
    if (start >= 0) message.subjectStart = start;
    return start >= 0;
  }

  /** Likewise for its reply subject. One from outside the prefix grows, so that gives a copy. */
  enterReply(message: MessageView): MessageList | undefined {
    if (!message.hasReply) return undefined;
    const start = this.#startAtSite(message.bytes, message.replyStart, message.replyEnd);
    if (start < 0) {
      const parts = {
        reply: this.#foreign + message.reply() as WireText,
        headers: message.headers(),
      };
      return MessageList.of(composeMessage(message.subject(), message.payload(), parts));
    }
    message.verbatim &&= start === message.replyStart;
    message.replyStart = start;
    return undefined;
  }

  #isWhollyUnchanged(filter: WireText): boolean {
    const isCovered = (by: WireText): boolean => covers(by, filter);
    return filter.startsWith("$") || INBOXES.some(isCovered) || this.#shared.some(isCovered);
  }

  #isUnchanged(bytes: Uint8Array, start: number, end: number): boolean {
    return bytes[start] === DOLLAR || this.#unchanged.matches(bytes, start, end);
  }

  #putAtHub(block: Block, { bytes, words }: MessageView, start: number, end: number): void {
    if (startsWith(bytes, start, end, this.#foreign)) start += this.#foreign.length;
    else if (!this.#isUnchanged(bytes, start, end)) block.putWire(this.#text);
    block.putRange(words, start, end);
  }

  /** Negative for another site's subject, and for one that would pose as an unchanged one. */
  #startAtSite(bytes: Uint8Array, start: number, end: number): number {
    if (this.#isUnchanged(bytes, start, end)) return start;
    const rest = start + this.#text.length;
    const isOurs = rest < end && startsWith(bytes, start, end, this.#text);
    return isOurs && !this.#isUnchanged(bytes, rest, end) ? rest : -1;
  }
}
