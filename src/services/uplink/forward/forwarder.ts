import type { Logger } from "../../../core/logger.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { matches, overlaps } from "../../../core/message/subject.ts";
import type { Extent } from "../../../core/message/subject_rule.ts";
import type { WireText } from "../../../core/message/text.ts";
import { pause } from "../../../core/time/waiting.ts";
import { systemClock } from "../../../io/storage/clock.ts";
import { type Backoff, gentleBackoff } from "../../../io/transport/backoff.ts";
import { Serial } from "../../../log/serial.ts";
import { REFUSALS } from "../../../protocols/nats/jetstream/pub_ack.ts";
import { JetStreamRequester, linkLost } from "../../../protocols/nats/jetstream/requester.ts";
import { countMessages, noStream, type Stream } from "../../../protocols/nats/jetstream/streams.ts";
import type { Uplink } from "../link/uplink.ts";
import type { AsideFolder } from "./aside_folder.ts";
import { type Backlog, type Chunk, CHUNK_BYTES, type ForwardedLog } from "./backlog.ts";
import type { ChangeFilter } from "./changes/change_filter.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type Entry, isParcel } from "./entry.ts";
import type { Epochs } from "./epochs.ts";
import { PARCEL_PREFIX } from "./parcel.ts";
import { ParcelSender } from "./parcel_sender.ts";
import { SlowUploads } from "./slow_uploads.ts";
import type { ForwardedLogStats } from "./stats.ts";
import { type Entries, StreamSender } from "./stream_sender.ts";

/** A lagging checkpoint only lengthens the read-back after a crash, and each save wears flash. */
const SAVE_AFTER_MS = 5000;
const MAX_RETRY_MS = 30_000;
/** A crashed hub can keep parcels that are long unpacked, so the wait for them has an end. */
const MAX_UNPACK_WAIT_MS = 10_000;
/** Room for what a hub adds to a parcel, or counts with it. */
const PARCEL_HEADER_BYTES = 160;
const NONE_MAY_LEAVE = "uplink.allow.out and uplink.deny.out let none of its subjects leave. " +
  "Change them, or remove the log's forward option";

export interface ForwarderSettings {
  /** The relay's name. */
  readonly name: string;
  readonly subjects: readonly WireText[];
  /** The same filters as the hub spells them. */
  readonly hubSubjects: readonly WireText[];
  readonly packed: boolean;
  readonly linger: number;
  readonly maxInFlight: number;
  readonly ackTimeout: number;
}

interface ForwarderParts {
  readonly log: ForwardedLog;
  readonly backlog: Backlog;
  readonly changes: ChangeFilter | undefined;
  readonly checkpoint: Checkpoint;
  readonly epochs: Epochs;
  readonly link: Uplink;
  readonly aside: AsideFolder;
  readonly logger: Logger;
}

/** Forwards one log: one requester while all goes well, and a new one after any failure. */
export class Forwarder {
  readonly #settings: ForwarderSettings;
  readonly #parts: ForwarderParts;
  readonly #leaving: Extent;
  readonly #slow = new SlowUploads();
  readonly #counts = { forwarded: 0, setAside: 0, unverified: 0 };
  readonly #turns = new Serial();
  readonly #closing = new AbortController();
  readonly #unwatch: () => void;
  readonly #done: Promise<void>;
  #hub: JetStreamRequester | undefined;
  #sender: StreamSender | undefined;
  /** Aborts when there is a reason to try again at once. */
  #news = new AbortController();
  #problem: { text: string; backoff: Backoff } | undefined;
  #saveTimer: ReturnType<typeof setTimeout> | undefined;
  #interruptions = 0;

  constructor(settings: ForwarderSettings, parts: ForwarderParts) {
    const { log, link, logger } = parts;
    this.#settings = settings;
    this.#parts = parts;
    const ours = [...settings.hubSubjects, `${PARCEL_PREFIX}>`];
    this.#unwatch = link.watch({
      onUp: () => this.#news.abort(),
      onDown: (stuckBytes) => {
        this.#slow.onCut(this.#sender?.unanswered ?? [], stuckBytes);
        this.#hub?.fail(linkLost());
      },
      onInterest: (filter, wanted) => {
        if (wanted && ours.some((each) => overlaps(each, filter))) this.#news.abort();
      },
    });
    this.#leaving = link.leaving(settings.subjects);
    const fields = { log: log.name };
    if (this.#leaving === "none") {
      logger.error("A log cannot be forwarded, and keeps its data", {
        ...fields,
        cause: NONE_MAY_LEAVE,
      });
    } else if (this.#leaving === "some") {
      logger.info(
        "The uplink's allow and deny withhold some of a forwarded log's subjects",
        fields,
      );
    }
    this.#done = this.#leaving === "none" ? Promise.resolve() : this.#run();
  }

  stats(): ForwardedLogStats {
    const { log, link, checkpoint, backlog, changes } = this.#parts;
    const { messages, bytes, oldestTime } = log.backlog(),
      { dropped, damaged, refused } = log.stats();
    const leaving = this.#leaving, atHub = link.isUp ? this.#problem?.text : undefined;
    const problem = leaving === "none" ? NONE_MAY_LEAVE : atHub;
    return {
      state: problem ? "waiting" : !link.isUp ? "offline" : messages > 0 ? "sending" : "idle",
      problem,
      leaving,
      backlogMessages: messages,
      backlogBytes: bytes,
      oldestAgeMs: oldestTime === undefined ? 0 : ageOf(oldestTime),
      confirmedOffset: checkpoint.confirmed,
      dropped: dropped + damaged,
      refused,
      withheld: backlog.withheld,
      unchanged: changes?.unchanged ?? 0,
      ...this.#counts,
    };
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Ends a pause after a failure. */
  wake(): void {
    this.#news.abort();
  }

  /** Runs `task` while nothing is sent. What was under way is in doubt, as after a cut link. */
  interrupt(task: () => Promise<void>): Promise<void> {
    this.#interruptions++;
    this.#hub?.fail(linkLost());
    return this.#turns.run(() => task().finally(() => this.#interruptions--))
      .finally(() => this.wake());
  }

  /** Does not wait for the hub: what is unconfirmed is looked for at the next start. */
  async close(): Promise<void> {
    this.#closing.abort(new RelayError("closed", "The relay is shutting down"));
    this.#unwatch();
    this.#hub?.[Symbol.dispose]();
    this.#news.abort();
    await this.#done;
    await this.#turns.idle();
    clearTimeout(this.#saveTimer);
    await this.#parts.checkpoint.settle();
    await this.#parts.changes?.save();
  }

  async #run(): Promise<void> {
    const { link, checkpoint } = this.#parts;
    while (!this.closing.aborted) {
      this.#news = new AbortController();
      if (!link.isUp) {
        this.#problem = undefined;
        await checkpoint.settle();
        await pause(Infinity, this.#news.signal);
        continue;
      }
      try {
        await this.#turns.run(async () => {
          if (this.#interruptions > 0 || this.closing.aborted || !link.isUp) return;
          using hub = this.#hub = new JetStreamRequester(link, this.#settings.ackTimeout);
          await this.#forward(hub);
        });
      } catch (error) {
        this.#sender = undefined;
        if (this.closing.aborted || hasCode(error, "connection_lost")) continue;
        await pause(this.#report(describe(error)), this.#news.signal);
      }
    }
  }

  /** Ends only by throwing. */
  async #forward(hub: JetStreamRequester): Promise<never> {
    const { log, checkpoint, epochs, backlog, changes } = this.#parts;
    const sender = this.#sender = this.#senderOn(hub);
    const parcels = new ParcelSender(backlog, sender, this.#slow);
    // Parcels need no read-back: `skerry unpack` skips what it has had, from us or from a copy.
    const wasPlain = !checkpoint.packed && checkpoint.marks.size > 0;
    if (checkpoint.inDoubt ? !checkpoint.packed : wasPlain || !this.#settings.packed) {
      checkpoint.packed = false;
      const entriesUpTo = (last: number): Entries =>
        changes?.upTo(last) ?? backlog.between(checkpoint.confirmed, last);
      await this.#recover(sender, entriesUpTo, epochs.inheritedUpTo);
    }
    while (true) {
      if (!await log.waitFor(checkpoint.confirmed + 1, hub.signal)) hub[Symbol.dispose]();
      await this.#linger(hub.signal);
      hub.signal.throwIfAborted();
      await epochs.save();
      const last = Math.min(this.#chooseForm(), epochs.endOf(checkpoint.confirmed + 1));
      const chunk =
        await (changes?.nextChunk(last) ?? backlog.chunkAfter(checkpoint.confirmed, last));
      if (checkpoint.packed) await this.#sendPacked(chunk, hub, sender, parcels);
      else await sender.send(backlog.entriesOf(chunk), () => backlog.entriesOf(chunk));
      chunk.read.free();
      checkpoint.confirmed = Math.max(checkpoint.confirmed, chunk.last);
      this.#advance();
    }
  }

  /** Reads back what we may have sent, and what a copy of the log may have of that it inherited. */
  async #recover(
    sender: StreamSender,
    entriesUpTo: (last: number) => Entries,
    inheritedUpTo: number,
  ): Promise<void> {
    const { checkpoint, log, logger } = this.#parts, fields = { log: log.name };
    const isCopy = inheritedUpTo > checkpoint.confirmed &&
      await sender.hasCopySent(entriesUpTo(inheritedUpTo), inheritedUpTo).catch((error) => {
        if (!hasCode(error, "permission_denied")) throw error;
        const cause = describe(error);
        logger.warn("Cannot look for the backlog at the hub. A restored copy may repeat some", {
          ...fields,
          cause,
        });
      });
    if (isCopy) logger.info("The hub has some of the backlog from a copy of this log", fields);
    const copiedUpTo = isCopy ? inheritedUpTo : checkpoint.copiedUpTo;
    const last = Math.max(checkpoint.sentUpTo, copiedUpTo);
    if (last > checkpoint.confirmed) await sender.recover(entriesUpTo(last), copiedUpTo);
  }

  /** What is in doubt is finished in the form that it was sent in. Returns how far that goes. */
  #chooseForm(): number {
    const { checkpoint } = this.#parts, { packed } = this.#settings;
    if (checkpoint.packed === packed) return Infinity;
    if (checkpoint.inDoubt) return checkpoint.sentUpTo;
    checkpoint.packed = packed;
    checkpoint.invalidate();
    return Infinity;
  }

  async #linger(signal: AbortSignal): Promise<void> {
    const { log } = this.#parts, { linger } = this.#settings;
    if (linger === 0) return;
    // Until then, the log's age and size are still those of the parcel that has just crossed.
    await this.#release();
    const due = performance.now() + linger - ageOf(log.backlog().oldestTime ?? 0);
    while (performance.now() < due && log.backlog().bytes < CHUNK_BYTES / 2 && !signal.aborted) {
      await pause(Math.min(due - performance.now(), 250), signal);
    }
  }

  async #sendPacked(
    chunk: Chunk,
    hub: JetStreamRequester,
    sender: StreamSender,
    parcels: ParcelSender,
  ): Promise<void> {
    const source = this.#parts.epochs.at(chunk.last);
    const subject = `${PARCEL_PREFIX}${source.name}.${source.epoch}` as WireText;
    // Where the lists show none, the first parcel looks for it.
    const stream = await sender.streams.find(subject);
    // Each name has a lane of its own at the hub, so the new one could pass the old.
    const { name: earlier } = this.#parts.epochs.at(chunk.first - 1);
    if (earlier !== source.name) await this.#awaitUnpacking(hub, stream, earlier);
    await parcels.send(chunk, {
      subject,
      maxBytes: Math.min(hub.maxPayload, stream?.maxMessageBytes ?? Infinity) -
        PARCEL_HEADER_BYTES,
      setAside: (entry, reason) => this.#setAside(entry, reason),
      sendPlain: async (entry) => {
        await this.#awaitUnpacking(hub, sender.streams.known(subject), source.name);
        await this.#sendPlain(entry, sender);
      },
      delivered: (messages) => this.#counts.forwarded += messages,
    });
  }

  /** For what would overtake the parcels that still wait at the hub under `name`. */
  async #awaitUnpacking(
    hub: JetStreamRequester,
    stream: Stream | undefined,
    name: string,
  ): Promise<void> {
    const ours = `${PARCEL_PREFIX}${name}.*` as WireText, started = performance.now();
    const backoff = gentleBackoff(MAX_UNPACK_WAIT_MS);
    while (stream?.isQueue && await countMessages(hub, stream.name, ours) > 0) {
      if (performance.now() - started > MAX_UNPACK_WAIT_MS) return;
      await pause(backoff.nextMs(), hub.signal);
    }
  }

  /** In packed mode the login may lack the rights for this, which must not stop the parcels. */
  async #sendPlain(entry: Entry, sender: StreamSender): Promise<void> {
    const { offset } = entry, { checkpoint, epochs } = this.#parts;
    try {
      await this.#recover(sender, () => [entry], offset <= epochs.inheritedUpTo ? offset : 0);
    } catch (error) {
      if (!hasCode(error, "permission_denied")) throw error;
      if (offset <= checkpoint.sentUpTo) this.#counts.unverified++;
    }
    try {
      await sender.send([entry]);
    } catch (error) {
      if (!hasCode(error, "no_responders")) throw error;
      await this.#setAside(entry, "it is too large for a parcel, and no stream takes its subject");
    }
  }

  #senderOn(hub: JetStreamRequester): StreamSender {
    const { log, checkpoint, epochs, logger } = this.#parts, { name, hubSubjects } = this.#settings;
    return new StreamSender(hub, {
      name,
      epoch: log.epoch,
      sourceAt: (offset) => epochs.at(offset),
      checkpoint,
      logger,
      maxInFlight: this.#settings.maxInFlight,
      objection: (entry) => isParcel(entry) ? undefined : this.#slow.objection(entry),
      delivered: (wasParcel) => {
        if (!wasParcel) this.#counts.forwarded++;
        this.#advance();
      },
      setAside: (entry, reason) => {
        if (!isParcel(entry)) return this.#setAside(entry, reason);
        // A renamed relay's login may be confined to its new name.
        if (reason === REFUSALS.forbidden) epochs.at(entry.offset).name = name;
        throw new RelayError("server_error", `Nothing can go to ${entry.subject}: ${reason}`);
      },
      withoutStream: (entry) => {
        const { subject } = entry;
        if (!isParcel(entry)) {
          throw noStream(subject, hubSubjects.find((each) => matches(each, subject)) ?? subject);
        }
        const text =
          `No stream at the hub takes ${subject}. Run "skerry unpack" there to create it`;
        throw new RelayError("no_responders", text);
      },
      unverified: (count) => this.#counts.unverified += count,
    });
  }

  async #setAside(entry: Entry, reason: string): Promise<void> {
    const { log, aside, epochs, logger } = this.#parts, { offset, last = offset } = entry;
    const { file, isNew } = await aside.keep(epochs.at(offset).epoch, entry, reason);
    await this.#parts.changes?.forget(entry);
    if (isNew) this.#counts.setAside += last - offset + 1;
    logger.error("Set aside a message that the hub will not take", { log: log.name, reason, file });
  }

  #release(): Promise<void> {
    const { log, checkpoint, changes } = this.#parts;
    return changes?.release() ?? log.release(checkpoint.confirmed);
  }

  #advance(): void {
    const { log, checkpoint, logger } = this.#parts;
    this.#release();
    if (this.#problem) logger.info("Forwarding has resumed", { log: log.name });
    this.#problem = undefined;
    this.#saveTimer ??= setTimeout(() => {
      this.#saveTimer = undefined;
      checkpoint.save();
    }, SAVE_AFTER_MS);
  }

  /** Returns how long to pause. */
  #report(text: string): number {
    const { log, logger } = this.#parts;
    const backoff = this.#problem?.backoff ?? gentleBackoff(MAX_RETRY_MS);
    if (text !== this.#problem?.text) {
      logger.warn("Forwarding is waiting, and the log keeps the data", {
        log: log.name,
        cause: text,
      });
    }
    this.#problem = { text, backoff };
    return backoff.nextMs();
  }
}

/** A log gives its times by the present clock, so setting that clock changes no age. */
function ageOf(time: number): number {
  return Math.max(systemClock.wall() - time, 0);
}

function hasCode(error: unknown, code: RelayError["code"]): boolean {
  return error instanceof RelayError && error.code === code;
}
