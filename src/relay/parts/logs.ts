import { toWire } from "../../core/message/text.ts";
import { checkDataFolder } from "../../data_folder/formats.ts";
import { Directory } from "../../io/storage/directory.ts";
import { type Disk, realDisk } from "../../io/storage/disk.ts";
import type { LogStorage } from "../../log/log.ts";
import type { LogsStats } from "../../log/stats.ts";
import { openStore, type Store } from "../../log/store.ts";
import type { LogSettings } from "../../log/types.ts";
import { LogService } from "../../services/logs/service.ts";
import type { Settings } from "../options/schema.ts";
import type { Part, PartContext } from "./part.ts";

export type NamedLog = readonly [name: string, options: NonNullable<Settings["logs"]>[string]];

/** The data folder, and the logs of the options. */
export class LogsPart implements Part<LogsStats | undefined> {
  readonly service: LogService;
  readonly disk: Disk;

  readonly #context: PartContext;
  #store: Store | undefined;

  /** It has no log, and has not touched the folder. */
  constructor(context: PartContext) {
    const { settings: { jetstream, dataDir }, broker, disk = realDisk } = this.#context = context;
    const folder = dataDir === undefined ? undefined : new Directory(disk, dataDir);
    this.disk = disk;
    this.service = new LogService(broker, [], jetstream, folder);
  }

  /** Opens and recovers the logs, then lets them take messages and serve readers. */
  async start(): Promise<void> {
    const { settings: { logs, jetstream, mqtt, rollups, dataDir }, logger } = this.#context;
    const all = Object.entries(logs ?? {}), { disk } = this;
    if (all.length === 0 && jetstream?.inMemory && !(mqtt && dataDir)) return;
    const streams = Boolean(jetstream && !jetstream.inMemory);
    await this.#checkFolder(all, { streams, rollups: Boolean(rollups), mqtt: Boolean(mqtt) });
    const settings = Object.fromEntries(all.map((log) => [log[0], this.#settingsOf(log)]));
    this.#store = await openStore(dataDir!, settings, { logger, disk });
    await this.#openJournals(all);
    for (const log of all) this.serve(log);
  }

  /** Opens more logs. They take nothing before `serve`, and drop nothing before `setLimits`. */
  async open(added: readonly NamedLog[], undo: AsyncDisposableStack): Promise<void> {
    const { settings: { dataDir }, logger } = this.#context, { disk } = this;
    await this.#checkFolder(added, { streams: false, rollups: false, mqtt: false });
    if (!this.#store) {
      const coming = added.map(([name]) => name);
      const store = this.#store = await openStore(dataDir!, {}, { logger, disk, coming });
      undo.defer(() => store.close().finally(() => this.#store = undefined));
    }
    const unlimited = { maxBytes: Infinity, maxAgeMs: undefined };
    const settings = added.map((log) => [log[0], { ...this.#settingsOf(log), ...unlimited }]);
    await this.#store.add(Object.fromEntries(settings), undo);
    await this.#openJournals(added);
  }

  storageOf(name: string): LogStorage {
    return this.#store!.logs.get(name)!;
  }

  serve([name, { subjects, compact, forward }]: NamedLog): void {
    this.service.add(this.storageOf(name), subjects.map(toWire));
    if (!compact || !forward) return;
    const news = "A forwarded log is not compacted: the hub is owed all that it holds";
    this.#context.logger.info(news, { log: name });
  }

  setLimits(log: NamedLog): Promise<void> {
    return this.storageOf(log[0]).setLimits(this.#settingsOf(log));
  }

  stats(): LogsStats | undefined {
    const all = this.service.logs.map((log) => [log.name, log.stats()]);
    return all.length > 0 ? Object.fromEntries(all) : undefined;
  }

  async close(): Promise<void> {
    await this.service.close();
    await this.#store?.close();
  }

  #checkFolder(
    logs: readonly NamedLog[],
    others: Record<"streams" | "rollups" | "mqtt", boolean>,
  ): Promise<void> {
    return checkDataFolder(this.disk, this.#context.settings.dataDir!, {
      logs: logs.map(([name]) => name),
      forwarded: logs.filter(([, log]) => log.forward).map(([name]) => name),
      ...others,
    });
  }

  /** What was purged stays purged, and consumers keep their places, even with JetStream off. */
  async #openJournals(logs: readonly NamedLog[]): Promise<void> {
    for (const storage of logs.map(([name]) => this.storageOf(name))) {
      if (await storage.hasJournal()) await this.service.openIndex(storage, { isNeeded: true });
    }
  }

  #settingsOf([, log]: NamedLog): LogSettings {
    const { memory, maxPayload, shares } = this.#context.broker.limits;
    return {
      ...log,
      maxAgeMs: log.maxAge,
      owed: Boolean(log.forward),
      keepsReleased: log.forward?.keep,
      dedupeMs: log.duplicateWindow,
      dedupeIds: log.duplicateIds,
      backlogBytes: shares.logBacklogBytes,
      maxPendingBytes: memory && 4 * (shares.logBacklogBytes + maxPayload),
      compactionBytes: shares.compactionBytes,
    };
  }
}
