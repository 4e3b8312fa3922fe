import { describe } from "../../core/message/errors.ts";
import { overlaps } from "../../core/message/subject.ts";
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
import { addLosses, lossesOf } from "./snapshot.ts";
import { changedConfig, limitOf, type StreamConfig, transformsOf } from "./stream/config.ts";
import { createFolder, findFolders, markDeleted, saveNote, wipe } from "./stream/folders.ts";
import type { StreamNote } from "./stream/stream.ts";

const OPENED_AT_ONCE = 16;

export interface Shelving {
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
  readonly fixed: ReadonlyMap<string, FixedLog>;

  readonly #site: Site;
  readonly #logs: LogService;
  readonly #shelving: Shelving;
  readonly #folders = new Map<string, Folder>();
  /** Changes take turns, since each is judged by all the other streams. */
  readonly #changes = new Serial();

  constructor(site: Site, logs: LogService, fixed: readonly FixedLog[], shelving: Shelving) {
    this.#site = site;
    this.#logs = logs;
    this.#shelving = shelving;
    this.fixed = new Map(fixed.map((each) => [each.config.name, each]));
    site.account.streams += fixed.length;
  }

  /** Opens the streams that are stored. If it rejects, call `close`. */
  async load(): Promise<void> {
    const { home } = this.#shelving, { logger } = this.#site;
    const found = home ? await findFolders(home.disk, home.path, logger) : [];
    const twice = found.find(([, { config }]) => this.fixed.has(config.name))?.[1].config.name;
    if (twice) throw new Error(`"${twice}" names both a log and a stored stream: rename the log`);
    const openNext = async (): Promise<void> => {
      for (let next; (next = found.pop());) await this.#open(...next);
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
    if (fixed && !this.hosted.has(name)) (await this.#hostFixed(fixed)).configure(fixed.config);
    await this.hosted.get(name)?.stream.storage.settled();
    const hosted = this.hosted.get(name);
    if (!hosted) throw noStream();
    return hosted;
  }

  /** To ask again for the same stream is no error. */
  create(config: StreamConfig): Promise<HostedStream> {
    return this.#changes.run(async () => {
      const { account } = this.#site, { name } = config, old = this.configOf(name);
      await this.#checkOrigins(config);
      if (old && isSame(old, config)) return await this.find(name);
      check([old, 10058, "stream name already in use with a different configuration"]);
      account.checkNewStream();
      account.checkReservation(config.storage, config.max_bytes);
      this.#checkSubjects(config);
      const note = { config, created: formatTime(Date.now()) };
      const home = config.storage === "file" ? this.#shelving.home : undefined;
      let folder: Folder | undefined;
      try {
        folder = await createFolder(home?.disk ?? new MemoryDisk(), home?.path ?? "/", note);
        await this.#open(folder, note);
      } catch (error) {
        if (folder) await markDeleted(folder).then(() => wipe(folder!)).catch(() => {});
        throw failure(10049, `error creating store for stream: ${describe(error)}`);
      }
      return this.#announce(config, "streamCreated", "create");
    });
  }

  update(wanted: StreamConfig): Promise<HostedStream> {
    return this.#changes.run(async () => {
      const { stream, consumers } = await this.#findOwn(wanted.name, "changed");
      await this.#checkOrigins(wanted);
      const config = changedConfig(stream.config, wanted), limits = config.consumer_limits;
      if (config.max_bytes > stream.config.max_bytes) {
        this.#site.account.checkReservation(
          config.storage,
          config.max_bytes,
          stream.usage.claimedBytes,
        );
      }
      this.#checkSubjects(config);
      const over = consumers.all().filter((each) =>
        each.config.max_ack_pending! > limitOf(limits.max_ack_pending) ||
        each.config.inactive_threshold! > limitOf(limits.inactive_threshold)
      ).map(({ name }) => name);
      if (over.length > 0) {
        throw failure(10069, `change to limits violates consumers: ${over.join(", ")}`);
      }
      // What the old limits have removed would not be removed again under wider ones.
      await stream.journal.sync();
      await saveNote(this.#folders.get(config.name)!, { config, created: stream.created });
      const hosted = this.#announce(config, "streamUpdated", "modify");
      await stream.journal.sync();
      return hosted;
    });
  }

  delete(name: string): Promise<void> {
    return this.#changes.run(async () => {
      const hosted = await this.#findOwn(name, "deleted"), folder = this.#folders.get(name)!;
      await markDeleted(folder);
      this.#unhost(hosted, true);
      this.#connect();
      for (const origin of originsOf(hosted.stream.config)) {
        this.hosted.get(origin)?.stream.removeUnwanted(0);
      }
      this.#site.advise("streamDeleted", { stream: name, action: "delete" });
      await hosted.stream.storage.close();
      // If it fails, the next start does the rest.
      await wipe(folder).catch((error) =>
        this.#site.logger.warn("Could not delete a stream's folder", {
          folder: folder.path,
          error: describe(error),
        })
      );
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
    const all = [...this.hosted.values()];
    for (const follower of all.flatMap(({ followers }) => followers)) follower.stop();
    await Promise.all(all.map(({ stream }) => stream.storage.settled()));
    for (const hosted of all) this.#unhost(hosted, false);
    await Promise.all(all.map(({ stream }) => stream.intake && stream.storage.close()));
  }

  async #findOwn(name: string, done: string): Promise<HostedStream> {
    if (!this.fixed.has(name)) return await this.find(name);
    throw badRequest(
      10003,
      `stream ${name} is a log of the relay's config, and can only be ${done} there`,
    );
  }

  async #open(folder: Folder, note: StreamNote): Promise<void> {
    const { config } = note, { clock, settings } = this.#shelving, { logger } = this.#site;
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
      this.#logs.fetches.add(this.#host(storage, note, false).stream.intake!);
    } catch (error) {
      await storage.close();
      throw error;
    }
    this.#folders.set(config.name, folder);
    this.#site.account.streams++;
  }

  async #hostFixed(fixed: FixedLog): Promise<HostedStream> {
    const { storage } = fixed.log;
    await this.#logs.openIndex(storage);
    return this.hosted.get(storage.name) ?? this.#host(storage, fixed, true);
  }

  #host(storage: LogStorage, note: StreamNote, isFixed: boolean): HostedStream {
    const hosted = new HostedStream(this.#site, this.#logs.tap, storage, note, isFixed);
    this.hosted.set(storage.name, hosted);
    return hosted;
  }

  #unhost(hosted: HostedStream, isDeleted: boolean): void {
    const { name, intake } = hosted.stream;
    this.hosted.delete(name);
    hosted.close(isDeleted);
    if (!intake) return;
    addLosses(this.#site.account.pastLosses, lossesOf(hosted.stream.storage, hosted));
    this.#folders.delete(name);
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
  }

  #checkSubjects({ name, subjects = [] }: StreamConfig): void {
    const isTaken = this.configs().some((other) =>
      other.name !== name &&
      other.subjects?.some((theirs) => subjects.some((ours) => overlaps(ours, theirs)))
    );
    check([isTaken, 10065, "subjects overlap with an existing stream"]);
  }

  /** It also gives a mirror its origin's setting for direct gets. */
  async #checkOrigins(config: StreamConfig): Promise<void> {
    const { mirror, max_msg_size: size } = config;
    for (const name of originsOf(config)) {
      const origin = this.configOf(name),
        isSmaller = size > 0 && size < (origin?.max_msg_size ?? 0);
      check(
        [isSmaller && mirror, 10030, "stream mirror must have max message size >= source"],
        [isSmaller, 10046, "stream source must have max message size >= target"],
      );
      if (mirror && origin) config.mirror_direct = origin.allow_direct;
      if (this.fixed.has(name)) await this.find(name);
    }
    if (this.#feedsOnItself(config)) throw invalidStream("detected cycle");
  }

  /** Streams may have each other as sources, as long as their filters let no message go round. */
  #feedsOnItself(start: StreamConfig): boolean {
    const seen = new Set<string>();
    const visit = (config: StreamConfig, wanted: string): boolean => {
      const { mirror, sources = mirror ? [mirror] : [] } = config;
      return sources.some((source) =>
        transformsOf(source).some(({ src = ">", dest }) => {
          const key = `${source.name} ${src}`, origin = this.configOf(source.name);
          if (!dest && !overlaps(src, wanted)) return false;
          if (source.name === start.name) return true;
          return !seen.has(key) && origin !== undefined && seen.add(key) && visit(origin, src);
        })
      );
    };
    return visit(start, ">");
  }
}

function originsOf({ mirror, sources = mirror ? [mirror] : [] }: StreamConfig): string[] {
  return sources.map(({ name }) => name);
}
