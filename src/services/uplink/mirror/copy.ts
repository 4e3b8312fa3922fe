import { RelayError } from "../../../core/message/errors.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { partsWithin } from "../../../core/message/subject_rule.ts";
import { toWire, type WireText } from "../../../core/message/text.ts";
import { yieldToEventLoop } from "../../../core/time/waiting.ts";
import type { Delivery } from "../../../protocols/nats/jetstream/consumers.ts";
import type { Catalog } from "../../jetstream/catalog.ts";
import type { HostedStream } from "../../jetstream/hosted.ts";
import { isSame } from "../../jetstream/json.ts";
import type { Site } from "../../jetstream/site.ts";
import {
  limitOf,
  type SourceConfig,
  type StreamConfig,
  transformsOf,
} from "../../jetstream/stream/config.ts";
import { Copier } from "../../jetstream/stream/copier.ts";
import type { LogTap } from "../../logs/tap.ts";
import type { Uplink } from "../link/uplink.ts";
import { broken } from "./feed.ts";
import { noticesOfReplacing, tellOfRemoval } from "./notices.ts";
import { type HubStream, isKeyed } from "./origin.ts";
import { GRACE_MS, Publisher } from "./publisher.ts";
import type { MirrorCounts } from "./stats.ts";
import { copyConfig, type MirrorSettings } from "./stream_config.ts";

const REMOVED_PER_TURN = 4096;

export interface CopyContext {
  readonly site: Site;
  readonly catalog: Catalog;
  readonly link: Uplink;
  readonly logTap: LogTap;
}

/** What a copier's cursor says of the hub's stream. */
interface Seen {
  readonly created: string;
  readonly filters: string;
  /** What the hub has removed up to here is no gap. It may lie beyond the last copy. */
  readonly upTo: number;
}

/** The site's end of a mirror: the stream that readers see, and the draft that may replace it. */
export class Copy {
  readonly name: string;
  readonly source: SourceConfig;
  readonly filters: readonly string[];
  /** Whether it gives up what the hub has. One of the API's keeps a plain stream by its own limits. */
  readonly converges: boolean;
  readonly counts: MirrorCounts = {
    copied: 0,
    removed: 0,
    missed: 0,
    published: 0,
    unheard: 0,
    withheld: 0,
  };
  hosted: HostedStream;
  /** How many messages the hub last said were still to come. */
  pending = 0;
  replacements = 0;
  /** Set when it has had no room for a message, or could not write one. */
  isFull = false;

  readonly #context: CopyContext;
  /** Not set for a stream that a client has made. */
  readonly #settings: MirrorSettings | undefined;
  readonly #patientUntil = performance.now() + GRACE_MS;
  /** It writes to the draft, while there is one. */
  #copier: Copier;
  #draft: HostedStream | undefined;
  #publisher: Publisher | undefined;
  #letIn: (() => void) | undefined;
  #wasAbsent = false;
  /** A copy that lacks messages is made anew, but only once in a run, in case that does not help. */
  #shortage: "none" | "found" | "mended" = "none";
  #isStopped = false;

  constructor(
    hosted: HostedStream,
    source: SourceConfig,
    context: CopyContext,
    settings?: MirrorSettings,
  ) {
    const { name, config } = hosted.stream,
      filters = transformsOf(source).map(({ src = ">" }) => src);
    this.name = name;
    this.source = source;
    this.filters = filters.includes(">") ? [] : filters;
    this.converges = settings !== undefined ||
      (config.mirror !== undefined && isKeyed(source.name));
    this.hosted = hosted;
    this.#context = context;
    this.#settings = settings;
    this.#draft = context.catalog.drafts.get(name);
    this.#copier = new Copier((this.#draft ?? hosted).stream, source);
    this.#serve();
  }

  get isDrafting(): boolean {
    return this.#draft !== undefined;
  }

  get lag(): number {
    return this.pending + this.#copier.unsynced;
  }

  get lastSequence(): number {
    return this.#copier.position;
  }

  get seenUpTo(): number {
    return Math.max(this.#seen!.upTo, this.#copier.position);
  }

  /** What a first copy is to start at, if that is a time. */
  get startTime(): string | undefined {
    return this.#copier.position === 0 ? this.source.opt_start_time : undefined;
  }

  /** Copying waits for slow subscribers only where new messages could push out unpublished ones. */
  get congestion(): Promise<unknown> | undefined {
    const { intake, config } = this.#copier.stream;
    const displaces = config.max_bytes > 0 || config.max_msgs_per_subject > 0 ||
      config.allow_rollup_hdrs;
    return intake!.congestion ?? (displaces ? this.#publisher?.congestion : undefined);
  }

  get isPublished(): boolean {
    return !this.#publisher?.congestion;
  }

  /** False for a stream that was made anew, or has gone back to a backup, and when the filters have changed. */
  isOf({ created, lastSeq }: HubStream, copied: number): boolean {
    const seen = this.#seen, start = this.source.opt_start_seq ?? 1;
    return seen?.created === created && seen.filters === this.filters.join(" ") &&
      Math.max(lastSeq, start - 1) >= copied;
  }

  /** Gives the sequence to go on from. */
  async prepare(origin: HubStream, signal: AbortSignal): Promise<number> {
    const { catalog } = this.#context, settings = this.#settings;
    await this.settled();
    const config = settings ? copyConfig(settings, origin.config) : this.hosted.stream.config;
    const isOutdated = this.#seen !== undefined &&
      (this.#shortage === "found" || !this.isOf(origin, this.lastSequence) ||
        (settings && this.#hasMoreRoomIn(config, origin)));
    signal.throwIfAborted();
    if (isOutdated && config.mirror) {
      const text = "A mirror is copied anew, and readers keep the old copy meanwhile";
      this.#context.site.logger.info(text, { stream: this.name });
      this.#draft = await catalog.startDraft(config);
      if (this.#shortage === "found") this.#shortage = "mended";
      this.#copier.close();
      this.#copier = new Copier(this.#draft.stream, this.source);
    } else if (settings && !this.#draft) await catalog.install(config);
    const copier = this.#copier, { opt_start_seq: start = 1 } = this.source;
    if (isOutdated || !this.#seen) {
      const { created, lastSeq } = origin, upTo = this.#wasAbsent ? 0 : lastSeq;
      copier.begin({ created, filters: this.filters.join(" "), upTo } satisfies Seen, start - 1);
    }
    this.#wasAbsent = false;
    this.#publisher?.begin(origin.lastSeq, origin.lastTime);
    this.#applyConfig(config.subjects);
    if (this.#publisher && !config.subjects && this.filters.length === 0) {
      const text =
        "The hub's stream lists no subjects, so give the mirror some, or messages may come twice";
      this.#context.site.logger.warn(text, { stream: this.name });
    }
    // The cursors must be on disk before the copies that they are to be found by.
    await Promise.all([this.hosted.stream.journal.sync(), copier.stream.journal.sync()]);
    return copier.position + 1;
  }

  /** All that the stream will hold is then newer than this mirror. */
  async noteAbsent(): Promise<void> {
    this.#wasAbsent = true;
    this.#publisher?.begin(0, 0);
    await this.hosted.stream.journal.sync();
  }

  take(message: MessageView, { seq, time, pending }: Delivery): void {
    this.pending = pending;
    // A hub that has nothing from the start on yet may begin earlier.
    if (seq <= this.#copier.position) return;
    if (!this.#copier.take(message, seq, time)) {
      const limits = "its own maxBytes, jetstream.maxBytes and limits.memory";
      this.isFull = true;
      throw new RelayError("storage_failed", `The copy has no room. Check the disk, ${limits}`);
    }
    this.counts.copied++;
  }

  /** Until it is disposed of, `listener` is told when copies could not be written. */
  onFailure(listener: (error: RelayError) => void): Disposable {
    const copier = this.#copier;
    copier.onFailed = (error) => (this.isFull = true, listener(error));
    return { [Symbol.dispose]: () => copier.onFailed = undefined };
  }

  settled(): Promise<void> {
    return this.#copier.stream.storage.settled();
  }

  noteSeen(upTo: number): void {
    const seen = this.#seen!;
    if (upTo > seen.upTo) this.#copier.cursor!.describe({ ...seen, upTo });
  }

  noteReached({ lastSeq, lastTime }: HubStream): void {
    this.noteSeen(lastSeq);
    if (!this.#draft) this.#publisher?.noteTime(lastTime);
  }

  /** The hub has messages that the copy lacks. It throws if a new copy is to be made. */
  noteShort(): void {
    const settings = this.#settings;
    if (!settings || settings.maxBytes || settings.maxAge || this.#shortage !== "none") return;
    this.#shortage = "found";
    throw broken("it has left out messages");
  }

  noteGap(messages: number): void {
    this.counts.missed += messages;
    this.#context.site.logger.warn(
      "A mirror has a gap: the hub removed messages before they were copied",
      {
        stream: this.name,
        [this.filters.length > 0 ? "atMost" : "messages"]: messages,
      },
    );
  }

  async remove(offsets: number[], signal: AbortSignal): Promise<void> {
    const { hosted } = this, { index, journal } = hosted.stream;
    // The oldest first, so that no earlier value of a key comes to light.
    for (const [i, offset] of Float64Array.from(offsets).sort().entries()) {
      if (i % REMOVED_PER_TURN === 0) await yieldToEventLoop();
      signal.throwIfAborted();
      tellOfRemoval(hosted, offset, "Purge");
      if (index.remove(offset)) this.counts.removed++;
    }
    await journal.sync();
  }

  /** Puts the draft in the old copy's place. */
  async replace(): Promise<void> {
    const draft = this.#draft!, { catalog, site } = this.#context;
    const notices = noticesOfReplacing(this.hosted.stream, draft.stream);
    this.#publisher?.handOver(draft.stream);
    const old = this.hosted.stream, { about } = old.journal.cursors.get(this.#copier.cursor!.name)!;
    // Otherwise it was made anew or restored, and its sequences mean something else.
    const isSameStream = (about as Seen).created === this.#seen!.created &&
      (!isSame(old.config, draft.stream.config) ||
        (this.#shortage === "mended" && draft.stream.index.last >= old.index.last));
    await catalog.promote(this.name, isSameStream, () => {
      this.#publisher?.close();
      this.hosted = draft;
      this.#draft = undefined;
      for (const notice of notices) draft.consumers.tell(notice, 0);
      this.replacements++;
    });
    this.#serve();
    site.logger.info("A mirror's new copy is whole, and has replaced the old", {
      stream: this.name,
    });
  }

  /** Live messages stay out, since the link outlasts it and the next start publishes their copies. */
  stop(): void {
    this.#isStopped = true;
    this.#publisher?.close();
  }

  async close(): Promise<void> {
    this.stop();
    await this.settled();
    this.#copier.close();
  }

  get #seen(): Seen | undefined {
    return this.#copier.cursor?.about as Seen | undefined;
  }

  /** Whether narrower limits than those of `config` have dropped what the hub still has. */
  #hasMoreRoomIn(config: StreamConfig, { firstSeq }: HubStream): boolean {
    const { config: old, index } = this.#copier.stream;
    return old.discard === "old" && index.last > 0 && index.first > firstSeq &&
      (["max_bytes", "max_age"] as const).some((key) => limitOf(config[key]) > limitOf(old[key]));
  }

  #serve(): void {
    const { site, link: { inbound } } = this.#context, { stream } = this.hosted, { counts } = this;
    if (this.#settings?.publish) {
      const outlets = { site, inbound, counts, patientUntil: this.#patientUntil };
      this.#publisher = new Publisher(stream, outlets);
    } else Publisher.forget(stream);
    this.#applyConfig(stream.config.subjects);
  }

  /** `subjects` are the hub's stream's. */
  #applyConfig(subjects: readonly string[] = []): void {
    const { hosted, filters } = this, letIn = this.#letIn;
    if (this.converges && isKeyed(this.source.name)) {
      hosted.stream.indexed.retention.onExpiring = (offset) =>
        tellOfRemoval(hosted, offset, "MaxAge");
    }
    if (!this.#publisher || this.#isStopped) return;
    // A filter may be wider than the stream. One outside it is for what the stream has from sources.
    const storedOf = (filter: WireText): WireText[] => {
      const parts = partsWithin(subjects.map(toWire), filter);
      return parts.length > 0 ? parts : [filter];
    };
    const stored = filters.length > 0
      ? filters.map(toWire).flatMap(storedOf)
      : subjects.map(toWire);
    this.#letIn = this.#context.link.keepOut(stored);
    letIn?.();
  }
}
