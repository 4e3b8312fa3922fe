import { toWire } from "../../core/message/text.ts";
import type { LogStorage } from "../../log/log.ts";
import type { LogsStats } from "../../log/stats.ts";
import { openStore } from "../../log/store.ts";
import type { LogSettings } from "../../log/types.ts";
import { Answers } from "../../services/logs/answers.ts";
import { FetchService } from "../../services/logs/fetch_service.ts";
import { Log } from "../../services/logs/log.ts";
import { LogTap } from "../../services/logs/tap.ts";
import type { Part, PartContext } from "./part.ts";

export interface LogsPart extends Part<LogsStats> {
  /** The open logs by name, for forwarding. */
  readonly logs: ReadonlyMap<string, LogStorage>;
}

/** Opens and recovers the logs, then lets them take messages and serve readers. */
export async function startLogs(context: PartContext): Promise<LogsPart> {
  const { settings, broker } = context, { limits, registry, logger } = broker;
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
  const store = await openStore(settings.dataDir!, Object.fromEntries(storageSettings), { logger });
  for (const [name] of options.filter(([, log]) => log.compact && log.forward)) {
    logger.info("A forwarded log is not compacted: the hub is owed all that it holds", {
      log: name,
    });
  }

  const answers = new Answers(broker);
  const logs = options.map(([name, log]) =>
    new Log(store.logs.get(name)!, log.subjects.map(toWire), answers)
  );
  const service = new FetchService(logs, answers, limits.maxPayload, logger);
  const untap = registry.tap(new LogTap(logs, answers)), unserve = registry.tap(service);

  return {
    logs: store.logs,
    stats: () => Object.fromEntries(logs.map((log) => [log.name, log.stats()])),
    async close(): Promise<void> {
      untap();
      unserve();
      await service.close();
      await store.close();
    },
  };
}
