import { toWire } from "../../core/message/text.ts";
import { checkDataFolder } from "../../data_folder/formats.ts";
import { Directory } from "../../io/storage/directory.ts";
import { type Disk, realDisk } from "../../io/storage/disk.ts";
import type { LogStorage } from "../../log/log.ts";
import type { LogsStats } from "../../log/stats.ts";
import { openStore } from "../../log/store.ts";
import type { LogSettings } from "../../log/types.ts";
import { LogService } from "../../services/logs/service.ts";
import type { Part, PartContext } from "./part.ts";

export interface LogsPart extends Part<LogsStats | undefined> {
  /** The open logs by name, for forwarding. */
  readonly logs: ReadonlyMap<string, LogStorage>;
  readonly service: LogService;
  readonly disk: Disk;
}

/** Opens and recovers the logs, then lets them take messages and serve readers. */
export async function startLogs(context: PartContext): Promise<LogsPart> {
  const { settings, broker, disk = realDisk } = context, { limits, logger } = broker;
  const options = Object.entries(settings.logs ?? {});
  const storageSettings = options.map(([name, log]): [string, LogSettings] => [name, {
    ...log,
    maxAgeMs: log.maxAge,
    owed: Boolean(log.forward),
    keepsReleased: log.forward?.keep,
    dedupeMs: log.duplicateWindow,
    dedupeIds: log.duplicateIds,
    backlogBytes: limits.shares.logBacklogBytes,
    maxPendingBytes: limits.memory && 4 * (limits.shares.logBacklogBytes + limits.maxPayload),
    compactionBytes: limits.shares.compactionBytes,
  }]);
  const isOnDisk = options.length > 0 || !settings.jetstream?.inMemory ||
    Boolean(settings.mqtt && settings.dataDir);
  if (isOnDisk) {
    await checkDataFolder(disk, settings.dataDir!, {
      logs: options.map(([name]) => name),
      forwarded: options.filter(([, log]) => log.forward).map(([name]) => name),
      streams: Boolean(settings.jetstream && !settings.jetstream.inMemory),
      rollups: Boolean(settings.rollups),
      mqtt: Boolean(settings.mqtt),
    });
  }
  const store = isOnDisk
    ? await openStore(settings.dataDir!, Object.fromEntries(storageSettings), { logger, disk })
    : undefined;
  const logs = store?.logs ?? new Map<string, LogStorage>();
  for (const [name] of options.filter(([, log]) => log.compact && log.forward)) {
    logger.info("A forwarded log is not compacted: the hub is owed all that it holds", {
      log: name,
    });
  }

  const service = new LogService(
    broker,
    options.map(([name, log]) => [logs.get(name)!, log.subjects.map(toWire)]),
    settings.jetstream,
    store && new Directory(disk, settings.dataDir!),
  );
  const close = (): Promise<void> => service.close().then(() => store?.close());
  try {
    // What was purged stays purged, and consumers keep their places, even with JetStream off.
    for (const log of logs.values()) {
      if (await log.hasJournal()) await service.openIndex(log, { isNeeded: true });
    }
  } catch (error) {
    await close();
    throw error;
  }
  const stats = (): LogsStats =>
    Object.fromEntries(service.logs.map((log) => [log.name, log.stats()]));
  return { logs, service, disk, stats: () => logs.size > 0 ? stats() : undefined, close };
}
