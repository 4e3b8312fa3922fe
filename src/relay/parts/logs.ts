import { toWire } from "../../core/message/text.ts";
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
  const store = options.length === 0 && settings.jetstream?.inMemory
    ? undefined
    : await openStore(settings.dataDir!, Object.fromEntries(storageSettings), { logger, disk });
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
