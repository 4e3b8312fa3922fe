import type { RelayError } from "../../../core/message/errors.ts";
import { composeMessage } from "../../../core/message/message_view.ts";
import { toWire } from "../../../core/message/text.ts";
import type { IndexedLog } from "../../../log/index/indexed_log.ts";
import type { Journal } from "../../../log/index/journal.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import type { LogStorage } from "../../../log/log.ts";
import type { CommitWatcher } from "../../../log/types.ts";
import { formatSeconds, headersOf, rewritten, statusHeaders } from "../headers.ts";
import { formatTime, NANOS_PER_MS } from "../json.ts";
import type { Site } from "../site.ts";
import { compileTransform, type Transform } from "../transform.ts";
import { limitOf, type StreamConfig } from "./config.ts";
import { Intake } from "./intake.ts";
import type { Write } from "./unsynced.ts";
import { Usage } from "./usage.ts";

/** Ours, or the one that a bucket's client leaves when it purges a key. */
const IS_MARKER = /\r\n(Nats-Marker-Reason:|KV-Operation: *PURGE)/;

/** A consumer, or another stream's mirror or source. */
export interface Reader {
  /** There are new messages. */
  wake(): void;
  /** Whether it has yet to be given a message, or to settle it. */
  needs(offset: number, subject: number): boolean;
  /** True if it was still owed the message. */
  noteRemoved(offset: number, subject: number): boolean;
  /** Called before all messages are removed at once. It gives how many it was still owed. */
  noteClearing(): number;
}

/** What a stream is, as its folder's note has it. */
export interface StreamNote {
  readonly config: StreamConfig;
  readonly created: string;
  /** A new copy of a hub's stream, which nobody sees for as long as its namesake exists. */
  readonly isDraft?: boolean;
}

/** One indexed log with JetStream's rules for what enters it and what stays. */
export class Stream implements CommitWatcher {
  readonly name: string;
  readonly created: string;
  readonly storage: LogStorage;
  readonly indexed: IndexedLog;
  readonly index: MessageIndex;
  readonly journal: Journal;
  readonly usage: Usage;
  /** Not set for a log of the config, which the API may not change. */
  readonly intake: Intake | undefined;
  config: StreamConfig;
  /** Messages that were removed while a reader was still owed them, once for each reader. */
  missed = 0;
  /** It is replaced and never changed, so that a reader may leave while the others are told. */
  readers: readonly Reader[] = [];
  /** Told of each commit before anything is removed. */
  readonly writers: Set<CommitWatcher> = new Set();

  readonly #site: Site;
  readonly #unwatch: () => void;
  #republish: Transform | undefined;
  #isRecountDue = false;
  #isClosed = false;

  /** The log's index must be open. Call `configure` once its readers have joined. */
  constructor(site: Site, storage: LogStorage, { config, created }: StreamNote, isFixed: boolean) {
    const { account } = this.#site = site, indexed = this.indexed = storage.indexed!;
    this.name = config.name;
    this.created = created;
    this.config = config;
    this.storage = storage;
    this.index = indexed.index;
    this.journal = indexed.journal;
    this.usage = new Usage(account, storage, isFixed ? undefined : account.pools[config.storage]);
    this.#unwatch = storage.watch(this);
    this.intake = isFixed ? undefined : new Intake(site, storage, this.usage, config);
    indexed.listener = {
      removed: (offset, subject) => {
        const { readers } = this;
        for (let i = 0; i < readers.length; i++) {
          if (readers[i].noteRemoved(offset, subject)) this.missed++;
        }
        this.#recountSoon();
      },
      clearing: () => {
        for (const reader of this.readers) this.missed += reader.noteClearing();
        this.#recountSoon();
      },
      tidied: () => this.#recountSoon(),
    };
  }

  /** Applies the limits to all that it holds. Take its intake out of the tap first. */
  configure(config: StreamConfig): void {
    const { retention } = this.indexed, { republish } = config;
    const isNewlyByInterest = config.retention !== this.config.retention;
    this.config = config;
    this.#republish = republish && compileTransform(republish.src, republish.dest);
    this.usage.configure(config);
    if (!this.intake) return;
    this.intake.configure(config);
    retention.onExpiring = config.subject_delete_marker_ttl && !config.sealed
      ? (offset) => this.#markExpiry(offset)
      : undefined;
    retention.setLimits({
      // A stream that refuses the new never gives up the old, even if its limits are lowered.
      maxMessages: config.discard === "old" ? limitOf(config.max_msgs) : Infinity,
      maxBytes: config.discard === "old" ? limitOf(config.max_bytes) : Infinity,
      maxAgeMs: limitOf(config.max_age / NANOS_PER_MS),
      maxPerSubject: limitOf(config.max_msgs_per_subject),
    });
    this.removeUnwanted(isNewlyByInterest ? 0 : this.journal.handledUpTo + 1);
    this.journal.handledUpTo = this.index.last;
  }

  join(reader: Reader): void {
    this.readers = [...this.readers, reader];
  }

  leave(reader: Reader): void {
    this.readers = this.readers.filter((other) => other !== reader);
  }

  /** A reader is done with a message, which may have been all that kept it. */
  consumed(offset: number): void {
    const { index, readers } = this;
    if (this.config.retention === "limits") return;
    if (
      readers.length > 1 && (!index.has(offset) || this.#isNeeded(offset, index.subjectAt(offset)))
    ) {
      return;
    }
    index.remove(offset);
  }

  /** In a stream that keeps messages by interest, removes those that no reader needs. */
  removeUnwanted(from: number): void {
    const { index } = this;
    if (this.config.retention !== "interest") return;
    if (this.readers.length === 0 && index.messages > 0) return index.clear();
    index.walk(
      from,
      index.last,
      (offset, id) => this.#isNeeded(offset, id) || index.remove(offset, id),
    );
  }

  /** The date of a stamp. */
  dateOf(stamp: number): number {
    return this.index.log.time.wallOf(stamp);
  }

  committed(lastOffset: number): void {
    const { journal, intake } = this;
    this.#site.attempt(this.name, () => {
      for (const write of intake?.judge.unsynced.retire(lastOffset) ?? []) {
        this.#publishAgain(write);
      }
      for (const writer of this.writers) writer.committed(lastOffset);
      // Before the limits, so that a reader who keeps up sees even what is replaced at once.
      for (const reader of this.readers) reader.wake();
      this.indexed.retention.apply();
      this.removeUnwanted(journal.handledUpTo + 1);
      journal.handledUpTo = lastOffset;
    });
    this.usage.recount();
  }

  failed(error: RelayError): void {
    const judge = this.intake?.judge;
    judge?.unsynced.retire(Infinity);
    if (judge) judge.lastId = undefined;
    for (const writer of this.writers) writer.failed(error);
    this.usage.recount();
  }

  /** The log stays open. */
  close(): void {
    this.#isClosed = true;
    this.#unwatch();
    this.indexed.listener = undefined;
    this.indexed.retention.close();
    this.usage.close();
  }

  #isNeeded(offset: number, subject: number): boolean {
    return this.readers.some((reader) => reader.needs(offset, subject));
  }

  #recountSoon(): void {
    if (this.#isRecountDue) return;
    this.#isRecountDue = true;
    queueMicrotask(() => {
      this.#isRecountDue = false;
      if (!this.#isClosed) this.usage.recount();
    });
  }

  #publishAgain({ offset, subject, previous }: Write): void {
    const target = this.#republish?.(subject), message = target && this.index.read(offset);
    if (!message) return;
    const isBare = this.config.republish!.headers_only;
    const adding = {
      "Nats-Stream": toWire(this.name),
      "Nats-Subject": subject,
      "Nats-Sequence": offset,
      "Nats-Time-Stamp": formatTime(this.dateOf(message.stamp)),
      "Nats-Last-Sequence": previous,
      ...isBare && { "Nats-Msg-Size": message.payloadEnd - message.payloadStart },
    };
    const payload = isBare ? new Uint8Array(0) : undefined;
    this.#site.publish(rewritten(message, { subject: target, adding, payload }));
  }

  /** Leaves word that a subject's last message has expired, unless a newer one is on its way. */
  #markExpiry(offset: number): void {
    const { index } = this, message = index.read(offset), intake = this.intake!;
    if (!message || IS_MARKER.test(headersOf(message))) return;
    const subject = message.subject();
    if (intake.judge.unsynced.countOn(subject) > 1) return;
    const seconds = Math.floor(this.config.subject_delete_marker_ttl! / NANOS_PER_MS / 1000);
    const headers = statusHeaders("", {
      "Nats-Marker-Reason": "MaxAge",
      "Nats-TTL": formatSeconds(seconds),
      "Nats-Rollup": "sub",
    });
    intake.takeMarker(composeMessage(subject, "", { headers }));
  }
}
