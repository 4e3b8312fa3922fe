import type { LogStorage } from "../../log/log.ts";
import type { Consumer } from "./consumer/consumer.ts";
import type { HostedStream } from "./hosted.ts";
import type { ConsumerStats, StreamLosses, StreamStats } from "./stats.ts";

export function addLosses(sum: StreamLosses, more: StreamLosses): StreamLosses {
  for (const key of Object.keys(sum) as (keyof StreamLosses)[]) sum[key] += more[key];
  return sum;
}

/** A log of the config is not hosted until it is used as a stream. */
export function streamStats(storage: LogStorage, hosted: HostedStream | undefined): StreamStats {
  const log = storage.stats(), { index, retention } = storage.indexed ?? {};
  const { stream, followers = [], consumers } = hosted ?? {};
  return {
    storage: stream?.intake ? stream.config.storage : "log",
    messages: (index ?? log).messages,
    bytes: (index ?? log).bytes,
    firstSequence: index?.first ?? log.firstOffset,
    lastSequence: log.lastOffset,
    dropped: log.dropped + (retention?.dropped ?? 0),
    refused: log.refused + (stream?.intake?.refused ?? 0),
    failed: log.failed,
    damaged: log.damaged,
    missed: stream?.missed ?? 0,
    sourceLag: followers.reduce((sum, { lag }) => sum + lag, 0),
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
