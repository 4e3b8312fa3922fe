import { RelayError } from "../../core/message/errors.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { overlaps } from "../../core/message/subject.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Destination } from "../../core/registry/route.ts";
import type { LogStorage } from "../../log/log.ts";
import type { LogStats } from "../../log/stats.ts";
import {
  type CommitWatcher,
  FROM_HUB,
  LOG_FULL,
  LONG_SUBJECT,
  MAX_SUBJECT_BYTES,
  TOO_LARGE,
} from "../../log/types.ts";
import type { PublishHeaders } from "./publish_headers.ts";
import type { Answerer, Receipt } from "./receipt.ts";

/** Duplicates wait without adding to the disk's backlog, so receipts need a bound of their own. */
export const MAX_RECEIPT_BYTES = 4 << 20;

/** In place of an envelope's count. */
export const PLAIN = 0;

/** One log as publishers meet it: its subjects, and those who wait for its next sync. */
export class Log implements CommitWatcher {
  readonly name: string;
  readonly storage: LogStorage;
  /** Take it out of its tap while these change. */
  filters: readonly WireText[];
  /** Whether it is a stream that judges `Nats-Expected-` headers itself. */
  readonly judgesHeaders: boolean = false;
  readonly counts = { duplicates: 0, stalls: 0, fetches: 0, repacked: 0, readExpansions: 0 };

  readonly #answers: Answerer;
  /** In order of arrival, each beside the offset that it waits for. */
  readonly #receipts: Receipt[] = [];
  readonly #offsets: number[] = [];
  #receiptBytes = 0;
  #fewerReceipts: PromiseWithResolvers<void> | undefined;
  /** Made once, as a full log may refuse a great many. */
  readonly #refusals = new Map<number, RelayError>();

  constructor(storage: LogStorage, filters: readonly WireText[], answers: Answerer) {
    this.#answers = answers;
    this.name = storage.name;
    this.storage = storage;
    this.filters = filters;
    storage.watch(this);
  }

  mayHold(filter: string): boolean {
    return this.filters.some((each) => overlaps(each, filter));
  }

  /** A request from the hub is meant for some subscriber here, so a log keeps quiet. */
  answers(origin: Origin): boolean {
    return !origin.isRemote;
  }

  /** Stores a message, or the carrier of `count` messages, unless its id is already known. */
  take(
    message: MessageView,
    count: number,
    origin: Origin,
    { id }: PublishHeaders,
    receipt: Receipt | undefined,
  ): void {
    this.store(message, count, origin.isRemote ? FROM_HUB : 0, id, receipt);
  }

  /** Gives the offset, which is negative for a refusal, and 0 for a duplicate. */
  protected store(
    message: MessageView,
    count: number,
    flags: number,
    id: WireText | undefined,
    receipt: Receipt | undefined,
  ): number {
    const { storage } = this;
    let offset = id === undefined ? 0 : storage.offsetOfId(id);
    const duplicate = offset > 0;
    if (duplicate) this.counts.duplicates++;
    else if (count === PLAIN) offset = storage.append(message, flags, id);
    else offset = storage.appendEnvelope(message, count, flags, id);

    if (offset < 0) receipt?.fail(this.#refusal(offset));
    else if (receipt) {
      receipt.stored(this.name, offset, !duplicate);
      if (offset > storage.lastOffset) this.await(offset, receipt);
    }
    return duplicate ? 0 : offset;
  }

  /** Call after a run. */
  slowDown(origin: Origin): void {
    const { congestion } = this;
    if (!congestion) return;
    this.counts.stalls++;
    origin.hold(congestion);
  }

  /** Set while the disk is too far behind for more. */
  get congestion(): Promise<void> | undefined {
    if (this.#receiptBytes < MAX_RECEIPT_BYTES) return this.storage.congestion;
    return (this.#fewerReceipts ??= Promise.withResolvers()).promise;
  }

  /** Holds the receipt back until `offset` is synced. */
  protected await(offset: number, receipt: Receipt): void {
    const offsets = this.#offsets, last = offsets.length - 1;
    if (last >= 0 && this.#receipts[last] === receipt) {
      offsets[last] = Math.max(offsets[last], offset);
    } else {
      receipt.expect();
      this.#receiptBytes += receipt.bytes;
      this.#receipts.push(receipt);
      offsets.push(offset);
    }
  }

  committed(lastOffset: number): void {
    let synced = 0;
    while (synced < this.#offsets.length && this.#offsets[synced] <= lastOffset) synced++;
    for (const receipt of this.#dequeue(synced)) receipt.settle();
    this.#answers.flush();
  }

  failed(error: RelayError): void {
    // A duplicate of a synced message may still be waiting, behind one that has failed.
    const { lastOffset } = this.storage,
      isLost = this.#offsets.map((offset) => offset > lastOffset);
    for (const [i, receipt] of this.#dequeue(isLost.length).entries()) {
      if (isLost[i]) receipt.failAfter(this.name, lastOffset, error);
      receipt.settle();
    }
    this.#answers.flush();
  }

  describe(): Destination {
    const { name, storage } = this, kind = this.judgesHeaders ? "Stream" : "Log";
    const refusal = storage.isFull ? this.#refusal(LOG_FULL).message : storage.stats().diskError;
    const detail = this.judgesHeaders
      ? "It is stored, if the stream's limits allow"
      : "It is stored";
    return { kind, name, detail: refusal ?? detail, refuses: refusal !== undefined };
  }

  stats(): LogStats {
    return { ...this.storage.stats(), ...this.counts };
  }

  #dequeue(count: number): Receipt[] {
    this.#fewerReceipts?.resolve();
    this.#fewerReceipts = undefined;
    this.#offsets.splice(0, count);
    const receipts = this.#receipts.splice(0, count);
    for (const { bytes } of receipts) this.#receiptBytes -= bytes;
    return receipts;
  }

  #refusal(reason: number): RelayError {
    if (!this.#refusals.has(reason)) this.#refusals.set(reason, explain(this.name, reason));
    return this.#refusals.get(reason)!;
  }
}

function explain(log: string, refusal: number): RelayError {
  if (refusal === LOG_FULL) {
    const remedy = 'try again later, raise its maxBytes, or set whenFull to "drop"';
    return new RelayError("log_full", `Log "${log}" is full: ${remedy}`);
  }
  if (refusal === TOO_LARGE) {
    const remedy = "send less at once, or raise its maxBytes";
    return new RelayError("payload_too_large", `It is larger than all of log "${log}": ${remedy}`);
  }
  if (refusal === LONG_SUBJECT) {
    const why = `Log "${log}" stores subjects of up to ${MAX_SUBJECT_BYTES} bytes`;
    return new RelayError("invalid_subject", `${why}: use a shorter one`);
  }
  const why = "it is closing, or its disk is far behind";
  return new RelayError("storage_failed", `Log "${log}" takes nothing now (${why}): try again`);
}
