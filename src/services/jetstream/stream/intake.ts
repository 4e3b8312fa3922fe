import { expandEnvelope, type Expansion } from "../../../core/message/batch/expansion.ts";
import {
  badBatch,
  ENVELOPE_SUBJECT,
  inspectEnvelope,
  MAX_SUBJECT_BYTES,
} from "../../../core/message/batch/format.ts";
import { Packer } from "../../../core/message/batch/packer.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { composeMessage, type MessageView } from "../../../core/message/message_view.ts";
import { isLiteralSubject } from "../../../core/message/subject.ts";
import { NO_TEXT, toWire, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import type { LogStorage } from "../../../log/log.ts";
import { FROM_HUB, HAS_LIFETIME } from "../../../log/types.ts";
import { Log, PLAIN } from "../../logs/log.ts";
import { type PublishHeaders, readPublishHeaders } from "../../logs/publish_headers.ts";
import type { Receipt } from "../../logs/receipt.ts";
import { ApiError, badRequest } from "../errors.ts";
import { lifetimeIn, rewritten } from "../headers.ts";
import { NANOS_PER_MS } from "../json.ts";
import type { Site } from "../site.ts";
import { compileTransform, type Transform } from "../transform.ts";
import type { StreamConfig } from "./config.ts";
import { Judge, STEERING } from "./judge.ts";
import type { Usage } from "./usage.ts";

/** What became of a copy: its offset, or that it is to be passed over, or tried again later. */
export const SKIPPED = 0, NO_ROOM = -1;

/** A stream as publishers meet it: a log that judges each message before it stores it. */
export class Intake extends Log {
  override readonly judgesHeaders = true;
  readonly judge: Judge;
  refused = 0;

  readonly #site: Site;
  readonly #index: MessageIndex;
  readonly #usage: Usage;
  #config: StreamConfig;
  #transform: Transform | undefined = undefined;

  constructor(site: Site, storage: LogStorage, usage: Usage, config: StreamConfig) {
    super(storage, [], site.answers);
    this.#site = site;
    this.#index = storage.indexed!.index;
    this.#usage = usage;
    this.judge = new Judge(storage, this.#index, site.account, config);
    this.configure(this.#config = config);
  }

  /** Take it out of its tap first. */
  configure(config: StreamConfig): void {
    const { subjects = [], mirror, subject_transform: transform } = this.#config = config;
    this.filters = mirror ? [] : subjects.map(toWire);
    this.#transform = transform && compileTransform(transform.src, transform.dest);
    this.storage.dedupeMs = (config.duplicate_window ?? 0) / NANOS_PER_MS;
    this.judge.configure(config);
  }

  override mayHold(filter: string): boolean {
    const { mirror, sources, subject_transform } = this.#config;
    return Boolean(mirror ?? sources ?? subject_transform) || super.mayHold(filter);
  }

  override answers(origin: Origin): boolean {
    return !this.#config.no_ack && (!origin.isRemote || this.#site.domain !== undefined);
  }

  /** Many streams that each stay within their own backlog could still fill the memory. */
  override get congestion(): Promise<void> | undefined {
    const { unsyncedBytes, limits } = this.#site.account, { storage } = this;
    const isBehind = unsyncedBytes > limits.maxUnsyncedBytes && storage.pendingBytes > 0;
    return super.congestion ?? (isBehind ? storage.settled() : undefined);
  }

  override take(
    message: MessageView,
    count: number,
    origin: Origin,
    headers: PublishHeaders,
    receipt: Receipt | undefined,
  ): void {
    try {
      const objection = count === PLAIN
        ? this.#takeOne(this.#mapped(message), origin, headers, receipt)
        : this.#takeBatch(message, origin, headers, receipt);
      if (objection) this.#refuse(objection, count || 1, receipt);
    } catch (error) {
      const known = error instanceof RelayError ? error : this.#index.log.failure("be read", error);
      this.#refuse(known, count || 1, receipt);
    }
  }

  /** For a message of the stream's own making, which no limit keeps out. */
  takeMarker(marker: MessageView): void {
    const size = this.#index.measures.sizeOf(marker);
    this.#store(
      marker,
      size,
      this.judge.flagsOf(readPublishHeaders(marker).text!),
      undefined,
      undefined,
    );
  }

  /** For a message from another stream. A mirror gives the `place` that it must have. */
  takeCopy(copy: MessageView, place?: { offset: number; time: number }): number {
    const { judge, storage } = this, message = this.#mapped(copy);
    const { id, text } = readPublishHeaders(message), size = this.#index.measures.sizeOf(message);
    if (this.#config.sealed) return NO_ROOM;
    const tooLarge = judge.objectToSize(message, size), flags = text ? judge.flagsOf(text) : 0;
    if (tooLarge) this.#refuse(tooLarge, 1, undefined);
    if (tooLarge) return SKIPPED;
    if (judge.objectForRoom(message, size, id !== undefined)) return NO_ROOM;
    if (!place) return Math.max(this.#store(message, size, flags, id, undefined), NO_ROOM);
    const offset = storage.appendCopy(message, flags, place.offset, place.time);
    if (offset > 0) this.#noteStored(size, undefined);
    return Math.max(offset, NO_ROOM);
  }

  #mapped(message: MessageView): MessageView {
    const subject = this.#transform?.(message.subject());
    return subject ? rewritten(message, { subject }) : message;
  }

  #takeOne(
    message: MessageView,
    origin: Origin,
    { id, text }: PublishHeaders,
    receipt: Receipt | undefined,
  ): RelayError | undefined {
    const { judge } = this, isSteered = text !== undefined && STEERING.test(text);
    let objection = judge.objectToAddress(isSteered ? text : undefined);
    let flags = origin.isRemote ? FROM_HUB : 0;
    if (objection || this.#isDuplicate(id, receipt)) return objection;
    if (isSteered) {
      objection = judge.objectToHeaders(message, text);
      flags |= judge.flagsOf(text);
      if ((flags & HAS_LIFETIME) !== 0) message = this.#outlivingMarkers(message, text);
    }
    const size = this.#index.measures.sizeOf(message);
    objection ??= judge.objectToSize(message, size) ??
      judge.objectForRoom(message, size, id !== undefined);
    if (!objection) this.#store(message, size, flags, id, receipt);
    return objection;
  }

  /** Or an older message on its subject, such as a marker, would come to light when it expires. */
  #outlivingMarkers(message: MessageView, headers: WireText): MessageView {
    const { subject_delete_marker_ttl: markerTtl = 0, max_msgs_per_subject } = this.#config;
    const seconds = Math.floor(markerTtl / NANOS_PER_MS / 1000);
    if (max_msgs_per_subject === 1 || lifetimeIn(headers) >= 1000 * seconds) return message;
    return rewritten(message, { without: /\r\nNats-TTL:[^\r]*/g, adding: { "Nats-TTL": seconds } });
  }

  /** It is stored as it came, if it can be. With no receipt, its messages may be judged one by one. */
  #takeBatch(
    carrier: MessageView,
    origin: Origin,
    { id, text }: PublishHeaders,
    receipt: Receipt | undefined,
  ): RelayError | undefined {
    const { judge } = this, misaddressed = judge.objectToAddress(text);
    if (misaddressed || this.#isDuplicate(id, receipt)) return misaddressed;
    const header = inspectEnvelope(carrier.payload());
    const expansion = expandEnvelope(carrier.payload(), header);
    using _ = { [Symbol.dispose]: () => expansion.free() };
    const names = header.subjects.map((subject) => this.#transform?.(subject) ?? subject);
    const subjects: WireText[] = [], sizes: number[] = [];
    let objection: RelayError | undefined = text && /\r\nNats-(Expected-Last|Rollup|TTL)/.test(text)
      ? unjudged()
      : undefined;
    expansion.forEach((message, i) => {
      const size = this.#index.measures.sizeOf(message) + names[i].length -
        header.subjects[i].length;
      const own = readPublishHeaders(message);
      subjects.push(names[i]);
      sizes.push(size);
      if ((own.id && !receipt) || (own.text && STEERING.test(own.text))) objection ??= unjudged();
      objection ??= judge.objectToSize(message, size);
    });
    const bytes = sizes.reduce((sum, size) => sum + size);
    if (this.#transform && !names.every(fitsInBatch)) {
      objection ??= badBatch("a transformed subject is too long, has a wildcard, or is reserved");
    }
    objection ??= judge.objectForRoomOfAll(subjects, bytes);
    if (objection && receipt) return objection;
    if (objection) {
      expansion.forEach((each) =>
        this.take(each, PLAIN, origin, readPublishHeaders(each), undefined)
      );
      return undefined;
    }
    if (this.#transform) carrier = repacked(expansion, names, header.codec);
    judge.unsynced.catchUp();
    const first = this.store(carrier, header.count, origin.isRemote ? FROM_HUB : 0, id, receipt);
    if (first <= 0) return undefined;
    subjects.forEach((subject, i) => judge.unsynced.add(first + i, subject, sizes[i]));
    this.#noteStored(bytes, id);
    return undefined;
  }

  /** If so, the receipt gets the offset that the id has. */
  #isDuplicate(id: WireText | undefined, receipt: Receipt | undefined): boolean {
    const offset = id === undefined ? 0 : this.storage.offsetOfId(id);
    if (offset === 0) return false;
    this.counts.duplicates++;
    receipt?.stored(this.name, offset, false);
    if (receipt && offset > this.storage.lastOffset) this.await(offset, receipt);
    return true;
  }

  #store(
    message: MessageView,
    size: number,
    flags: number,
    id?: WireText,
    receipt?: Receipt,
  ): number {
    const offset = this.store(message, PLAIN, flags, id, receipt);
    if (offset > 0) this.#noteStored(size, id);
    return offset;
  }

  #noteStored(bytes: number, id: WireText | undefined): void {
    this.judge.lastId = id ?? NO_TEXT;
    this.#usage.addUnsynced(bytes);
    if (this.#config.republish) this.judge.unsynced.catchUp();
  }

  /** The answer waits for the writes that it was judged by, so that a retry can read them. */
  #refuse(error: RelayError, count: number, receipt: Receipt | undefined): void {
    const { name: stream, storage } = this;
    this.refused += count;
    if (error instanceof ApiError) error.stream = stream;
    if (!receipt) {
      const fields = { stream, messages: count, reason: describe(error) };
      return this.#site.logger.warn(
        "A stream refused messages whose publisher wants no answer",
        fields,
      );
    }
    receipt.fail(error);
    if (storage.pendingBytes > 0) this.await(storage.nextOffset - 1, receipt);
  }
}

/** A batch with any other subject would be read back as damaged. */
function fitsInBatch(subject: WireText): boolean {
  return subject.length <= MAX_SUBJECT_BYTES && isLiteralSubject(subject) &&
    subject !== ENVELOPE_SUBJECT;
}

function unjudged(): ApiError {
  const what = "Nats-Expected-, Nats-Rollup or Nats-TTL";
  return badRequest(10003, `a durable batch cannot have ${what} headers: publish those alone`);
}

function repacked(
  expansion: Expansion,
  subjects: WireText[],
  codec: "zstd" | "gzip" | undefined,
): MessageView {
  const packer = new Packer();
  expansion.forEach((message, i) => packer.add(subjects[i], message.payload(), message.headers()));
  return composeMessage(ENVELOPE_SUBJECT, packer.pack(codec));
}
