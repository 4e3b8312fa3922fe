import { type Block, wordsOf } from "../../../core/message/block.ts";
import type { MessageList, Run } from "../../../core/message/message_list.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { hasWildcard } from "../../../core/message/subject.ts";
import { readWire, toWire, utf8Encoder } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { IndexedMessage } from "../../../log/index/indexed_message.ts";
import { newestOn, offsetAtTime, Search } from "../../../log/index/search.ts";
import { headerLines, OPENING_BYTES, putOpenHeaders, statusHeaders } from "../headers.ts";
import { readJson } from "../json.ts";
import type { Recipient } from "../outlet.ts";
import type { Site } from "../site.ts";
import {
  contradictsItself,
  findOne,
  type GetRequest,
  getRequest,
  isEmpty,
  startOf,
} from "./lookup.ts";
import type { Stream } from "./stream.ts";

const DOT = 46, DAY_MS = 86_400_000;
const MAX_NEWEST = 1024;
/** The names of our headers, a sequence and a time. */
const OWN_HEADER_BYTES = 96;

const words = (text: string): DataView => wordsOf(utf8Encoder.encode(text));
const SEQUENCE = words("\r\nNats-Sequence: ");

/** Answers `$JS.API.DIRECT.GET` with the message itself, and what is known of it in its headers. */
export class DirectGet implements Recipient {
  readonly #site: Site;
  readonly #stream: Stream;
  readonly #opening: DataView;
  #asker: Origin | undefined = undefined;
  /** The day of the last answer, and its header as far as that decides it. */
  #day = -1;
  #dayHeader = SEQUENCE;

  constructor(site: Site, stream: Stream) {
    this.#site = site;
    this.#stream = stream;
    this.#opening = words(`Nats-Stream: ${stream.name}\r\nNats-Subject: `);
  }

  take({ messages, from, to }: Run, origin: Origin): void {
    this.#asker = origin;
    let next = from;
    const answerRest = (): void => {
      for (; next < to; next++) this.#take(messages.at(next));
    };
    while (!this.#site.attempt(this.#stream.name, answerRest)) {
      this.#status(messages.at(next++), "500 The Stream Cannot Be Read");
    }
    this.#site.outlet.flush();
    this.#asker = undefined;
  }

  send(answers: MessageList): void {
    this.#site.broker.answer(answers, this.#asker!);
  }

  #take(request: MessageView): void {
    const keyStart = afterStream(request);
    if (!request.hasReply) return;
    if (keyStart === 0) this.#answerJson(request);
    else if (request.payloadEnd > request.payloadStart) this.#status(request, "408 Bad Request");
    else this.#answer(request, this.#readNewest(request, keyStart));
  }

  #readNewest(
    { bytes, words, subjectEnd }: MessageView,
    keyStart: number,
  ): IndexedMessage | undefined {
    const { index } = this.#stream, id = index.subjects.find(words, keyStart, subjectEnd);
    if (index.subjects.countOf(id) > 0) return index.readValue(newestOn(index, id), id);
    const key = readWire(bytes, keyStart, subjectEnd);
    return hasWildcard(key) ? index.read(new Search(index, [key]).newest()) : undefined;
  }

  #answerJson(message: MessageView): void {
    const { index } = this.#stream;
    let request: GetRequest;
    try {
      request = readJson(getRequest, message.payload());
    } catch {
      return this.#status(message, "408 Malformed Request");
    }
    if (isEmpty(request)) this.#status(message, "408 Empty Request");
    else if (contradictsItself(request)) this.#status(message, "408 Bad Request");
    else if (request.multi_last) this.#answerNewest(message, request);
    else if (request.batch) this.#answerBatch(message, request);
    else this.#answer(message, index.read(findOne(index, request)));
  }

  #answerBatch(message: MessageView, request: GetRequest): void {
    const { index } = this.#stream,
      search = new Search(index, [toWire(request.next_by_subj ?? ">")]);
    const first = search.next(startOf(index, request));
    if (first === 0) return this.#status(message, "404 Message Not Found");
    function* offsets(): Generator<number> {
      for (let offset = first; offset > 0; offset = search.next(offset + 1)) yield offset;
    }
    this.#answerMany(message, request, offsets(), search.count(first), {});
  }

  #answerNewest(message: MessageView, request: GetRequest): void {
    const { index } = this.#stream, { up_to_seq = index.last, up_to_time, seq = 0 } = request;
    const upTo = up_to_time ? offsetAtTime(index, Date.parse(up_to_time)) - 1 : up_to_seq;
    const all = new Search(index, request.multi_last!.map(toWire)).newestOfEach(upTo);
    if (all.length === 0) return this.#status(message, "404 No Results");
    if (all.length > MAX_NEWEST) return this.#status(message, "413 Too Many Results");
    const offsets = all.filter((offset) => offset >= seq);
    this.#answerMany(message, request, offsets, offsets.length, { "Nats-UpTo-Sequence": upTo });
  }

  /** It all goes out at once, so it stops well short of what would cut the client off. */
  #answerMany(
    message: MessageView,
    { batch = Infinity, max_bytes = Infinity }: GetRequest,
    offsets: Iterable<number>,
    count: number,
    closing: Record<string, number>,
  ): void {
    const { index } = this.#stream;
    let room = this.#site.broker.limits.maxPending / 4, last = 0;
    const progress = (): Record<string, number> => ({
      "Nats-Num-Pending": count,
      "Nats-Last-Sequence": last,
    });
    for (const offset of offsets) {
      const stored = index.read(offset);
      count--;
      if (!stored) continue;
      const size = stored.subjectEnd - stored.subjectStart + stored.size;
      this.#put(message, stored, headerLines(progress()));
      last = offset;
      if (--batch === 0 || (max_bytes -= size) <= 0 || (room -= size + 256) <= 0) break;
    }
    this.#status(message, "204 EOB", { ...progress(), ...closing });
  }

  #answer(request: MessageView, stored: IndexedMessage | undefined): void {
    if (stored) this.#put(request, stored, "");
    else this.#status(request, "404 Message Not Found");
  }

  #status(request: MessageView, status: string, values?: Record<string, number>): void {
    this.#site.outlet.status(this, request.reply(), statusHeaders(status, values));
  }

  #put(request: MessageView, stored: IndexedMessage, moreHeaders: string): void {
    const { outlet } = this.#site, opening = this.#opening, { subjectStart, subjectEnd } = stored;
    const added = OPENING_BYTES + opening.byteLength + OWN_HEADER_BYTES + moreHeaders.length;
    const size = request.replyEnd - request.replyStart + stored.payloadEnd - subjectStart + added;
    const block = outlet.begin(this, size);
    block.putRange(request.words, request.replyStart, request.replyEnd);
    outlet.endSubject();
    outlet.endReply();
    putOpenHeaders(block, stored);
    block.putRange(opening, 0, opening.byteLength);
    block.putRange(stored.words, subjectStart, subjectEnd);
    block.putRange(SEQUENCE, 0, SEQUENCE.byteLength);
    block.putLongDecimal(stored.offset);
    this.#putTime(block, this.#stream.dateOf(stored.stamp));
    block.putWire(moreHeaders);
    block.putLineEnd();
    outlet.endHeaders();
    block.putRange(stored.words, stored.payloadStart, stored.payloadEnd);
    outlet.endPayload();
  }

  /** By hand, since `toISOString` would cost more than all the rest of a lookup. */
  #putTime(block: Block, time: number): void {
    const day = Math.floor(time / DAY_MS), ms = time - DAY_MS * day | 0;
    if (day !== this.#day) {
      this.#day = day;
      this.#dayHeader = words(`\r\nNats-Time-Stamp: ${new Date(time).toISOString().slice(0, 11)}`);
    }
    block.putRange(this.#dayHeader, 0, this.#dayHeader.byteLength);
    block.putDigits(ms / 3_600_000, 2);
    block.putWire(":");
    block.putDigits((ms / 60_000 | 0) % 60, 2);
    block.putWire(":");
    block.putDigits((ms / 1000 | 0) % 60, 2);
    block.putWire(".");
    block.putDigits(ms % 1000, 3);
    block.putWire("Z\r\n");
  }
}

/** Where the subject that is asked for starts, in a request that has it in its own. Otherwise 0. */
function afterStream({ bytes, subjectStart, subjectEnd }: MessageView): number {
  for (let at = subjectStart + "$JS.API.DIRECT.GET.".length; at < subjectEnd; at++) {
    if (bytes[at] === DOT) return at + 1;
  }
  return 0;
}
