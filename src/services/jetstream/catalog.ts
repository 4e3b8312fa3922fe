import { describe } from "../../core/message/errors.ts";
import { toWire } from "../../core/message/text.ts";
import type { Clock } from "../../io/storage/clock.ts";
import type { Disk } from "../../io/storage/disk.ts";
import { MemoryDisk } from "../../io/storage/memory_disk.ts";
import type { Folder } from "../../log/folder.ts";
import type { LogStorage } from "../../log/log.ts";
import { Serial } from "../../log/serial.ts";
import { openLog } from "../../log/store.ts";
import type { LogSettings } from "../../log/types.ts";
import type { Log } from "../logs/log.ts";
import type { LogService } from "../logs/service.ts";
import { badRequest, check, failure, invalidStream, noStream } from "./errors.ts";
import { headersOf, lifetimeIn } from "./headers.ts";
import { HostedStream } from "./hosted.ts";
import { formatTime, isSame, NANOS_PER_MS } from "./json.ts";
import type { Site } from "./site.ts";
import { addLosses, lossesOf } from "./read_stats.ts";
import {
  changedConfig,
  isOfHub,
  limitOf,
  localSourcesOf,
  sourcesOf,
  type StreamConfig,
} from "./stream/config.ts";
import { createFolder, findFolders, markDeleted, saveNote, wipe } from "./stream/folders.ts";
import { checkOrigins, checkOverlap } from "./stream/relations.ts";
import type { StreamNote } from "./stream/stream.ts";

const OPENED_AT_ONCE = 16;

/** Where and how the streams' logs are kept. */
interface StorageOptions {
  /** Not set if all streams are in memory. */
  readonly home: { readonly disk: Disk; readonly path: string } | undefined;
  readonly clock: Clock;
  readonly settings: Pick<
    LogSettings,
    "backlogBytes" | "maxPendingBytes" | "dedupeIds" | "segmentBytes"
  >;
}

/** A log of the config. It is indexed only once it is used as a stream. */
export interface FixedLog extends StreamNote {
  readonly log: Log;
}

/** All the streams of a relay, and how they come, change and go. */
export class Catalog {
  readonly hosted: Map<string, HostedStream> = new Map();
  readonly fixed: Map<string, FixedLog>;
  /** Each is a new copy of a hub's stream, which is to replace its namesake. */
  readonly drafts: Map<string, HostedStream> = new Map();
  /** The mirrors of the relay's options, which the API may not change. */
  readonly mirrored: Set<string> = new Set();
  /** Called when a stream has come, changed or gone. It is set if there is a hub to copy from. */
  onChange: (() => void) | undefined = undefined;

  readonly #site: Site;
  readonly #logs: LogService;
  readonly #options: StorageOptions;
  readonly #folders = new Map<HostedStream, Folder>();
  /** Changes take turns, since each is judged by all the other streams. */
  readonly #changes = new Serial();

  constructor(site: Site, logs: LogService, fixed: readonly FixedLog[], options: StorageOptions) {
    this.#site = site;
    this.#logs = logs;
    this.#options = options;
    this.fixed = new Map(fixed.map((each) => [each.config.name, each]));
    site.account.streams += fixed.length;
  }

  /** Opens the streams that are stored. If it rejects, call `close`. */
  async load(): Promise<void> {
    const { home } = this.#options, { logger } = this.#site;
    const found = home ? await findFolders(home.disk, home.path, logger) : [];
    const twice = found.find(([, { config }]) => this.fixed.has(config.name))?.[1].config.name;
    if (twice) throw new Error(`"${twice}" names both a log and a stored stream: rename the log`);
    const names = new Set(found.flatMap(([, { config, isDraft }]) => isDraft ? [] : config.name));
    const openNext = async (): Promise<void> => {
      for (let next; (next = found.pop());) {
        const [folder, note] = next, hosted = await this.#open(folder, note);
        if (note.isDraft && names.has(note.config.name)) this.drafts.set(note.config.name, hosted);
        else this.#list(hosted);
      }
    };
    const results = await Promise.allSettled(Array.from({ length: OPENED_AT_ONCE }, openNext));
    for (const result of results) if (result.status === "rejected") throw result.reason;
    const followed = new Set(this.configs().flatMap(originsOf));
    for (const [name, fixed] of this.fixed) {
      const { storage } = fixed.log;
      if (followed.has(name) || storage.indexed) await this.#hostFixed(fixed);
    }
    this.#connect();
    for (const hosted of this.hosted.values()) hosted.configure(hosted.stream.config);
    for (const { stream } of this.drafts.values()) stream.configure(stream.config);
  }

  configs(): StreamConfig[] {
    const own = [...this.hosted.values()].map(({ stream }) => stream).filter(({ intake }) =>
      intake
    );
    return [...this.fixed.values(), ...own].map(({ config }) => config);
  }

  configOf(name: string): StreamConfig | undefined {
    return (this.hosted.get(name)?.stream ?? this.fixed.get(name))?.config;
  }

  /** Resolves once all that was published to it so far is in it. */
  async find(name: string): Promise<HostedStream> {
    const fixed = this.fixed.get(name);
    if (fixed && !this.hosted.has(name)) {
      // A reload may have changed its config by then.
      (await this.#hostFixed(fixed)).configure(this.fixed.get(name)!.config);
    }
    await this.hosted.get(name)?.stream.storage.settled();
    const hosted = this.hosted.get(name);
    if (!hosted) throw noStream();
    return hosted;
  }

  /** To ask again for the same stream is no error. */
  create(config: StreamConfig): Promise<HostedStream> {
    return this.#changes.run(async () => {
      const { name } = config, old = this.configOf(name);
      await this.#checkOrigins(config);
      if (old && isSame(old, config)) return await this.find(name);
      check([old, 10058, "stream name already in use with a different configuration"]);
      return await this.#add(config);
    });
  }

  /** Creates or changes a mirror of the relay's options. */
  install(config: StreamConfig): Promise<void> {
    return this.#changes.run(async () => {
      const old = this.hosted.get(config.name);
      if (!old) await this.#add(config);
      else if (!isSame(old.stream.config, config)) await this.#change(old, config);
    });
  }

  /** Runs `task` while no stream comes, changes or goes by another's hand. */
  inTurn(task: () => Promise<void>): Promise<void> {
    return this.#changes.run(task);
  }

  /** Lists a log that a reload has added or changed. It rejects only if the log cannot be indexed. */
  async putFixed(fixed: FixedLog): Promise<void> {
    const { config, log } = fixed, { name } = config, old = this.fixed.get(name);
    this.fixed.set(name, old ? { ...old, config } : fixed);
    this.hosted.get(name)?.configure(config);
    if (old) return this.#site.advise("streamUpdated", { stream: name, action: "modify" });
    this.#site.account.streams++;
    this.#site.broker.registry.invalidate(toWire("$JS.API.DIRECT.GET.>"));
    this.#site.advise("streamCreated", { stream: name, action: "create" });
    const isFollowed = this.configs().flatMap(originsOf).includes(name);
    if (isFollowed || log.storage.indexed) await this.find(name);
    this.#connect();
  }

  /** It replaces any other draft of that name. */
  startDraft(config: StreamConfig): Promise<HostedStream> {
    return this.#changes.run(async () => {
      const current = await this.find(config.name), { created } = current.stream;
      await this.#discardDraft(config.name);
      // If it began as a draft itself, its note still says so.
      await saveNote(this.#folders.get(current)!, { config: current.stream.config, created });
      const draft = await this.#make({ config, created, isDraft: true });
      draft.stream.configure(config);
      this.drafts.set(config.name, draft);
      return draft;
    });
  }

  /** Puts a draft in its namesake's place, consumers and all. `onSwapped` runs before they deliver. */
  promote(name: string, isSameStream: boolean, onSwapped: () => void): Promise<void> {
    return this.#changes.run(async () => {
      const old = await this.find(name), draft = this.drafts.get(name)!;
      draft.consumers.inherit(old.consumers, isSameStream);
      await draft.stream.journal.sync();
      await this.#erase(old, () => {
        draft.consumers.inherit(old.consumers, isSameStream);
        old.consumers.release();
        this.#unhost(old, false);
        this.drafts.delete(name);
        this.#list(draft);
        onSwapped();
        this.#announce(draft.stream.config, "streamUpdated", "modify");
      });
    });
  }

  update(wanted: StreamConfig): Promise<HostedStream> {
    return this.#changes.run(async () => {
      const hosted = await this.#findOwn(wanted.name, "changed"), { stream, consumers } = hosted;
      await this.#checkOrigins(wanted);
      const config = changedConfig(stream.config, wanted), limits = config.consumer_limits;
      if (config.max_bytes > stream.config.max_bytes) {
        this.#site.account.checkReservation(
          config.storage,
          config.max_bytes,
          stream.usage.claimedBytes,
        );
      }
      checkOverlap(config, this.configs());
      const over = consumers.all().filter((each) =>
        each.config.max_ack_pending! > limitOf(limits.max_ack_pending) ||
        each.config.inactive_threshold! > limitOf(limits.inactive_threshold)
      ).map(({ name }) => name);
      if (over.length > 0) {
        throw failure(10069, `change to limits violates consumers: ${over.join(", ")}`);
      }
      return await this.#change(hosted, config);
    });
  }

  delete(name: string): Promise<void> {
    return this.#changes.run(async () => {
      const hosted = await this.#findOwn(name, "deleted");
      await this.#discardDraft(name);
      await this.#erase(hosted, () => {
        this.#unhost(hosted, true);
        this.#connect();
        for (const origin of originsOf(hosted.stream.config)) {
          this.hosted.get(origin)?.stream.removeUnwanted(0);
        }
        this.#site.advise("streamDeleted", { stream: name, action: "delete" });
      });
    });
  }

  /** Each stream's log, and its host. A log of the config has none until it is used as a stream. */
  forEach(visit: (storage: LogStorage, hosted: HostedStream | undefined) => void): void {
    for (const [name, { log }] of this.fixed) visit(log.storage, this.hosted.get(name));
    for (const hosted of this.hosted.values()) {
      if (hosted.stream.intake) visit(hosted.stream.storage, hosted);
    }
  }

  async close(): Promise<void> {
    await this.#changes.idle();
    const all = [...this.hosted.values(), ...this.drafts.values()];
    for (const follower of all.flatMap(({ followers }) => followers)) follower.stop();
    await Promise.all(all.map(({ stream }) => stream.storage.settled()));
    for (const draft of this.drafts.values()) draft.close(false);
    for (const hosted of this.hosted.values()) this.#unhost(hosted, false);
    await Promise.all(all.map(({ stream }) => stream.intake && stream.storage.close()));
  }

  async #findOwn(name: string, done: string): Promise<HostedStream> {
    const kind = this.fixed.has(name) ? "log" : this.mirrored.has(name) && "mirror";
    if (!kind) return await this.find(name);
    throw badRequest(
      10003,
      `stream ${name} is a ${kind} of the relay's config, and can only be ${done} there`,
    );
  }

  async #add(config: StreamConfig): Promise<HostedStream> {
    const { account } = this.#site;
    account.checkNewStream();
    account.checkReservation(config.storage, config.max_bytes);
    if (!isOfHub(config)) checkOverlap(config, this.configs());
    this.#list(await this.#make({ config, created: formatTime(Date.now()) }));
    return this.#announce(config, "streamCreated", "create");
  }

  async #change(hosted: HostedStream, config: StreamConfig): Promise<HostedStream> {
    const { journal, created } = hosted.stream;
    // What the old limits have removed would not be removed again under wider ones.
    await journal.sync();
    await saveNote(this.#folders.get(hosted)!, { config, created });
    this.#announce(config, "streamUpdated", "modify");
    await journal.sync();
    return hosted;
  }

  async #make(note: StreamNote): Promise<HostedStream> {
    const home = note.config.storage === "file" ? this.#options.home : undefined;
    let folder: Folder | undefined;
    try {
      folder = await createFolder(home?.disk ?? new MemoryDisk(), home?.path ?? "/", note);
      return await this.#open(folder, note);
    } catch (error) {
      if (folder) await markDeleted(folder).then(() => wipe(folder!, this.#site.logger), () => {});
      throw failure(10049, `error creating store for stream: ${describe(error)}`);
    }
  }

  /** `close` is called once no restart can bring the stream back. */
  async #erase(hosted: HostedStream, close: () => void): Promise<void> {
    const folder = this.#folders.get(hosted)!;
    await markDeleted(folder);
    this.#folders.delete(hosted);
    close();
    await hosted.stream.storage.close();
    await wipe(folder, this.#site.logger);
  }

  async #discardDraft(name: string): Promise<void> {
    const draft = this.drafts.get(name);
    if (draft) await this.#erase(draft, () => this.drafts.delete(name) && draft.close(false));
  }

  async #open(folder: Folder, note: StreamNote): Promise<HostedStream> {
    const { config } = note, { clock, settings } = this.#options, { logger } = this.#site;
    const isDurable = !(folder.disk instanceof MemoryDisk);
    // What is removed stays on disk until its segment is deleted or rewritten.
    const fitting = Math.max(limitOf(config.max_bytes) / 4, 64 << 10);
    const storage = await openLog(config.name, folder, {
      ...settings,
      maxBytes: Infinity,
      segmentBytes: Math.floor(Math.min(fitting, isDurable ? settings.segmentBytes! : 1 << 20)),
      dedupeMs: (config.duplicate_window ?? 0) / NANOS_PER_MS,
      firstOffset: config.first_seq,
      dozes: true,
    }, { logger, clock });
    try {
      await this.#logs.openIndex(storage, {
        isNeeded: true,
        isDurable,
        countsAsMemory: config.storage === "memory",
        lifetimeOf: (message) => lifetimeIn(headersOf(message)),
      });
      const hosted = new HostedStream(this.#site, this.#logs.tap, storage, note, false);
      this.#folders.set(hosted, folder);
      return hosted;
    } catch (error) {
      await storage.close();
      throw error;
    }
  }

  async #hostFixed(fixed: FixedLog): Promise<HostedStream> {
    const { storage } = fixed.log;
    await this.#logs.openIndex(storage);
    const host = (): HostedStream =>
      new HostedStream(this.#site, this.#logs.tap, storage, fixed, true);
    return this.hosted.getOrInsertComputed(storage.name, host);
  }

  #list(hosted: HostedStream): void {
    this.hosted.set(hosted.stream.name, hosted);
    this.#logs.fetches.add(hosted.stream.intake!);
    this.#site.account.streams++;
  }

  #unhost(hosted: HostedStream, isDeleted: boolean): void {
    const { name, intake } = hosted.stream;
    this.hosted.delete(name);
    hosted.close(isDeleted);
    if (!intake) return;
    addLosses(this.#site.account.pastLosses, lossesOf(hosted.stream.storage, hosted));
    this.#logs.fetches.remove(intake);
    this.#site.account.streams--;
  }

  #announce(
    config: StreamConfig,
    kind: "streamCreated" | "streamUpdated",
    action: string,
  ): HostedStream {
    const hosted = this.hosted.get(config.name)!;
    hosted.configure(config);
    this.#connect();
    this.#site.advise(kind, { stream: config.name, action });
    return hosted;
  }

  /** Shows each follower its origin, or that there is none. */
  #connect(): void {
    for (const { followers } of this.hosted.values()) {
      for (const follower of followers) {
        follower.follow(this.hosted.get(follower.config.name)?.stream);
      }
    }
    this.onChange?.();
  }

  async #checkOrigins(config: StreamConfig): Promise<void> {
    if (!this.onChange && sourcesOf(config).some(({ external }) => external)) {
      throw invalidStream("an external mirror or source needs the relay to have an uplink");
    }
    checkOrigins(config, (name) => this.configOf(name));
    for (const name of originsOf(config)) if (this.fixed.has(name)) await this.find(name);
  }
}

function originsOf(config: StreamConfig): string[] {
  return localSourcesOf(config).map(({ name }) => name);
}
