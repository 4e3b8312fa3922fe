import { describe, RelayError } from "../../protocol/errors.ts";
import type { Logger } from "../../protocol/logger.ts";
import { matches, overlaps } from "../../protocol/subject.ts";
import type { WireText } from "../../protocol/text.ts";
import type { Extent } from "../link/subject_rule.ts";
import type { HubLink } from "../link/types.ts";
import { pause, retryDelayMs } from "../pause.ts";
import type { AsideFolder } from "./aside_folder.ts";
import { Backlog, type Chunk, CHUNK_BYTES, type ForwardedLog } from "./backlog.ts";
import type { Checkpoint } from "./checkpoint.ts";
import type { Entry } from "./entry.ts";
import { HubSession, linkLost } from "./hub_session.ts";
import { PARCEL_PREFIX } from "./parcel.ts";
import { ParcelSender } from "./parcel_sender.ts";
import type { ForwardedLogStats } from "./stats.ts";
import { StreamSender } from "./stream_sender.ts";
import { noStream } from "./streams.ts";

/** A lagging checkpoint only lengthens the read-back after a crash, and each save wears flash. */
const SAVE_AFTER_MS = 5000;
const MAX_RETRY_MS = 30_000;
/** Room for a parcel's own headers. */
const PARCEL_HEADER_BYTES = 160;
const NONE_MAY_LEAVE = "uplink.allow.out and uplink.deny.out let none of its subjects leave. " +
  "Change them, or remove the log's forward option";

interface ForwarderSettings {
  /** The relay's name. */
  readonly name: string;
  readonly subjects: readonly WireText[];
  readonly packed: boolean;
  readonly linger: number;
  readonly maxInFlight: number;
  readonly ackTimeout: number;
}

interface ForwarderParts {
  readonly log: ForwardedLog;
  readonly checkpoint: Checkpoint;
  readonly link: HubLink;
  readonly aside: AsideFolder;
  readonly logger: Logger;
}

/** Forwards one log: a session for as long as all goes well, and a new one after any failure. */
export class Forwarder {
  readonly #settings: ForwarderSettings;
  readonly #parts: ForwarderParts;
  readonly #backlog: Backlog;
  readonly #leaving: Extent;
  readonly #parcelSubject: WireText;
  readonly #counts = { forwarded: 0, setAside: 0, unverified: 0 };
  readonly #unwatch: () => void;
  readonly #done: Promise<void>;
  #hub: HubSession | undefined;
  /** Aborts when there is a reason to try again at once. */
  #news = new AbortController();
  #problem: { text: string; since: number } | undefined;
  #saveTimer: ReturnType<typeof setTimeout> | undefined;
  #closing = false;

  constructor(settings: ForwarderSettings, parts: ForwarderParts) {
    const { log, link, checkpoint, logger } = parts;
    this.#settings = settings;
    this.#parts = parts;
    this.#backlog = new Backlog(log, (subject) => link.mayLeave(subject));
    this.#parcelSubject = `${PARCEL_PREFIX}${settings.name}.${log.epoch}` as WireText;
    const ours = [...settings.subjects, this.#parcelSubject];
    this.#unwatch = link.watch({
      onUp: () => this.#news.abort(),
      onDown: () => this.#hub?.fail(linkLost()),
      onInterest: (filter, wanted) => {
        if (wanted && ours.some((each) => overlaps(each, filter))) this.#news.abort();
      },
    });
    log.release(checkpoint.confirmed);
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
    const { log, link, checkpoint } = this.#parts;
    const { messages, bytes, oldestTime, dropped, damaged, refused } = log.stats();
    const leaving = this.#leaving, atHub = link.isUp ? this.#problem?.text : undefined;
    const problem = leaving === "none" ? NONE_MAY_LEAVE : atHub;
    return {
      state: problem ? "waiting" : !link.isUp ? "offline" : messages > 0 ? "sending" : "idle",
      problem,
      leaving,
      backlogMessages: messages,
      backlogBytes: bytes,
      oldestAgeMs: oldestTime === undefined ? 0 : Math.max(Date.now() - oldestTime, 0),
      confirmedOffset: checkpoint.confirmed,
      dropped: dropped + damaged,
      refused,
      withheld: this.#backlog.withheld,
      ...this.#counts,
    };
  }

  /** Does not wait for the hub: what is unconfirmed is looked for at the next start. */
  async close(): Promise<void> {
    this.#closing = true;
    this.#unwatch();
    this.#hub?.[Symbol.dispose]();
    this.#news.abort();
    await this.#done;
    clearTimeout(this.#saveTimer);
    await this.#parts.checkpoint.settle();
  }

  async #run(): Promise<void> {
    const { link, checkpoint } = this.#parts;
    while (!this.#closing) {
      this.#news = new AbortController();
      if (!link.isUp) {
        this.#problem = undefined;
        await checkpoint.settle();
        await pause(Infinity, this.#news.signal);
        continue;
      }
      try {
        using hub = this.#hub = new HubSession(link, this.#settings.ackTimeout);
        await this.#forward(hub);
      } catch (error) {
        if (this.#closing || (error instanceof RelayError && error.code === "connection_lost")) {
          continue;
        }
        await pause(retryDelayMs(this.#report(describe(error)), MAX_RETRY_MS), this.#news.signal);
      }
    }
  }

  /** Ends only by throwing. */
  async #forward(hub: HubSession): Promise<never> {
    const { log, checkpoint } = this.#parts, backlog = this.#backlog;
    const sender = this.#senderOn(hub), parcels = new ParcelSender(backlog, sender);
    if (checkpoint.inDoubt && !checkpoint.packed) {
      await sender.recover(backlog.between(checkpoint.confirmed, checkpoint.sentUpTo));
    }
    while (true) {
      if (!await log.waitFor(checkpoint.confirmed + 1, hub.signal)) hub[Symbol.dispose]();
      await this.#linger(hub.signal);
      hub.signal.throwIfAborted();
      const chunk = await backlog.chunkAfter(checkpoint.confirmed, this.#chooseForm());
      if (checkpoint.packed) await this.#sendPacked(chunk, hub, sender, parcels);
      else await sender.send(backlog.entriesOf(chunk));
      checkpoint.confirmed = Math.max(checkpoint.confirmed, chunk.last);
      this.#advance();
    }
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
    const { log, checkpoint } = this.#parts, { linger } = this.#settings;
    if (linger === 0) return;
    // Until then, the log's age and size are still those of the parcel that has just crossed.
    await log.release(checkpoint.confirmed);
    const ageMs = Math.max(Date.now() - (log.stats().oldestTime ?? 0), 0);
    const due = performance.now() + linger - ageMs;
    while (performance.now() < due && log.stats().bytes < CHUNK_BYTES / 2 && !signal.aborted) {
      await pause(Math.min(due - performance.now(), 250), signal);
    }
  }

  async #sendPacked(
    chunk: Chunk,
    hub: HubSession,
    sender: StreamSender,
    parcels: ParcelSender,
  ): Promise<void> {
    const subject = this.#parcelSubject, stream = await sender.streams.find(subject);
    if (!stream) {
      const text = `No stream at the hub takes ${subject}. Run "skerry unpack" there to create it`;
      throw new RelayError("no_responders", text);
    }
    await parcels.send(chunk, {
      subject,
      maxBytes: Math.min(hub.maxPayload, stream.maxMessageBytes) - PARCEL_HEADER_BYTES,
      setAside: (entry, reason) => this.#setAside(entry, reason),
      delivered: (messages) => this.#counts.forwarded += messages,
    });
  }

  #senderOn(hub: HubSession): StreamSender {
    const { log, checkpoint, logger } = this.#parts, { name, subjects } = this.#settings;
    return new StreamSender(hub, {
      name,
      epoch: log.epoch,
      checkpoint,
      logger,
      maxInFlight: this.#settings.maxInFlight,
      delivered: () => {
        if (!checkpoint.packed) this.#counts.forwarded++;
        this.#advance();
      },
      setAside: (entry, reason) => {
        if (!checkpoint.packed) return this.#setAside(entry, reason);
        throw new RelayError("server_error", `Nothing can go to ${entry.subject}: ${reason}`);
      },
      withoutStream: ({ subject }) => {
        throw noStream(subject, subjects.find((filter) => matches(filter, subject)) ?? subject);
      },
      unverified: (count) => this.#counts.unverified += count,
    });
  }

  async #setAside(entry: Entry, reason: string): Promise<void> {
    const { log, aside, logger } = this.#parts, { offset, last = offset } = entry;
    const { file, isNew } = await aside.keep(log.epoch, entry, reason);
    if (isNew) this.#counts.setAside += last - offset + 1;
    logger.error("Set aside a message that the hub will not take", { log: log.name, reason, file });
  }

  #advance(): void {
    const { log, checkpoint, logger } = this.#parts;
    log.release(checkpoint.confirmed);
    if (this.#problem) logger.info("Forwarding has resumed", { log: log.name });
    this.#problem = undefined;
    this.#saveTimer ??= setTimeout(() => {
      this.#saveTimer = undefined;
      checkpoint.save();
    }, SAVE_AFTER_MS);
  }

  /** Returns since when forwarding has been failing. */
  #report(text: string): number {
    const { log, logger } = this.#parts, since = this.#problem?.since ?? performance.now();
    if (text !== this.#problem?.text) {
      logger.warn("Forwarding is waiting, and the log keeps the data", {
        log: log.name,
        cause: text,
      });
    }
    this.#problem = { text, since };
    return since;
  }
}
