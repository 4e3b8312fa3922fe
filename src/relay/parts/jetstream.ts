import { join } from "node:path";
import { describe, RelayError } from "../../core/message/errors.ts";
import { utf8Encoder } from "../../core/message/text.ts";
import { systemClock } from "../../io/storage/clock.ts";
import { thriftyDisk } from "../../io/storage/thrifty_disk.ts";
import { Account, ID_BYTES } from "../../services/jetstream/account.ts";
import { Catalog, type FixedLog } from "../../services/jetstream/catalog.ts";
import { formatTime, NANOS_PER_MS, readJson } from "../../services/jetstream/json.ts";
import { JetStreamService } from "../../services/jetstream/service.ts";
import { Site } from "../../services/jetstream/site.ts";
import { streamRequest } from "../../services/jetstream/stream/config.ts";
import { API_LEVEL, SERVER_VERSION } from "../../services/jetstream/version.ts";
import type { Log } from "../../services/logs/log.ts";
import type { Settings } from "../options/schema.ts";
import type { LogsPart } from "./logs.ts";
import type { PartContext } from "./part.ts";

const MAX_IDS = 1_000_000, MAX_BYTES_IN_MEMORY = 2 ** 32;

/** Opens the stored streams, and then serves the API. */
export async function startJetStream(
  { settings, broker, nats }: PartContext,
  { service: logs, disk }: LogsPart,
): Promise<JetStreamService> {
  const { domain, maxMemory, inMemory, maxBytes = inMemory ? MAX_BYTES_IN_MEMORY : Infinity } =
    settings.jetstream!;
  const { memory, maxPayload, shares: { bookkeepingBytes, logBacklogBytes } } = broker.limits;
  const account = new Account({
    maxBytes: inMemory && memory ? Math.min(maxBytes, maxMemory) : maxBytes,
    maxMemory,
    bookkeepingBytes,
    maxUnsyncedBytes: (memory ? 1 : 8) * logBacklogBytes,
  });
  const site = new Site(broker, logs.answers, account, {
    name: settings.name ?? nats.id,
    domain,
    hasHub: settings.uplink !== undefined,
  });
  const catalog = new Catalog(site, logs, logs.logs.map((log) => asStream(log, settings)), {
    home: inMemory
      ? undefined
      : { disk: thriftyDisk(disk), path: join(settings.dataDir!, "streams") },
    clock: systemClock,
    settings: {
      backlogBytes: logBacklogBytes,
      maxPendingBytes: memory && 4 * (logBacklogBytes + maxPayload),
      dedupeIds: Math.min(MAX_IDS, Math.floor(bookkeepingBytes / 4 / ID_BYTES)),
      // The table of the segment that is being written is in memory.
      segmentBytes: Math.min(16 << 20, bookkeepingBytes / 4),
    },
  });
  try {
    await catalog.load();
  } catch (cause) {
    await catalog.close();
    if (cause instanceof RelayError) throw cause;
    const what = `Cannot open the streams in ${settings.dataDir}`;
    throw new RelayError("storage_failed", `${what}: ${describe(cause)}`, { cause });
  }
  nats.features = { version: SERVER_VERSION, jetstream: true, domain, api_lvl: API_LEVEL };
  return new JetStreamService(site, catalog);
}

/** A log's options, in JetStream's words. */
export function asStream(log: Log, { logs }: Settings): FixedLog {
  const { subjects, maxBytes, maxAge = 0, whenFull, duplicateWindow } = logs![log.name];
  const fields = {
    name: log.name,
    description: "A log of the relay's config",
    subjects,
    max_bytes: maxBytes,
    max_age: maxAge * NANOS_PER_MS,
    discard: whenFull === "refuse" ? "new" : "old",
    duplicate_window: duplicateWindow * NANOS_PER_MS,
    allow_direct: true,
    deny_delete: true,
  };
  const config = readJson(streamRequest, utf8Encoder.encode(JSON.stringify(fields)));
  return { log, config, created: formatTime(Date.now()) };
}
