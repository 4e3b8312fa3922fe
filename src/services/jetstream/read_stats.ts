// Reads the counters of stats.ts off streams and their consumers.
import type { LogStorage } from "../../log/log.ts";
import type { Consumer } from "./consumer/consumer.ts";
import type { HostedStream } from "./hosted.ts";
import type { ConsumerStats, StreamLosses, StreamStats } from "./stats.ts";

export function addLosses(sum: StreamLosses, more: StreamLosses): StreamLosses {
  sum.dropped += more.dropped;
  sum.refused += more.refused;
  sum.failed += more.failed;
  sum.damaged += more.damaged;
  sum.missed += more.missed;
  return sum;
}

export function lossesOf(
  { counters, indexed }: LogStorage,
  hosted: HostedStream | undefined,
): StreamLosses {
  return {
    dropped: counters.dropped + (indexed?.retention.dropped ?? 0),
    refused: counters.refused + (hosted?.stream.intake?.refused ?? 0),
    failed: counters.failed,
    damaged: counters.damaged,
    missed: hosted?.stream.missed ?? 0,
  };
}

export function streamStats(storage: LogStorage, hosted: HostedStream | undefined): StreamStats {
  const log = storage.stats(), index = storage.indexed?.index;
  const { stream, consumers } = hosted ?? {};
  return {
    storage: stream?.intake ? stream.config.storage : "log",
    messages: (index ?? log).messages,
    bytes: (index ?? log).bytes,
    firstSequence: index?.first ?? log.firstOffset,
    lastSequence: log.lastOffset,
    ...lossesOf(storage, hosted),
    sourceLag: hosted?.origins().reduce((sum, [, progress]) => sum + (progress?.lag ?? 0), 0) ?? 0,
    diskError: log.diskError,
    consumers: Object.fromEntries(
      consumers?.all().map((each) => [each.name, consumerStats(each)]) ?? [],
    ),
  };
}

function consumerStats({ lag, cursor, missed }: Consumer): ConsumerStats {
  const { pending, repeated, count } = cursor;
  return { lag, unacknowledged: pending.size, redelivered: repeated, delivered: count, missed };
}
