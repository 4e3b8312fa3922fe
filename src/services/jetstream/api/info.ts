// Streams, consumers and the account as the API describes them.
import { Push } from "../consumer/push.ts";
import type { Consumer } from "../consumer/consumer.ts";
import { MAX_CONSUMERS, MAX_STREAMS } from "../account.ts";
import { failure } from "../errors.ts";
import type { HostedStream } from "../hosted.ts";
import { formatTime, NANOS_PER_MS, NO_TIME } from "../json.ts";
import type { Site } from "../site.ts";
import type { SourceConfig } from "../stream/config.ts";
import type { Progress } from "../stream/follower.ts";
import { API_LEVEL, shownMetadata } from "../version.ts";

export type Json = Record<string, unknown>;

function streamState({ stream, consumers }: HostedStream): Json {
  const { index } = stream;
  // Reading may find a message damaged, and remove it.
  let oldest;
  while (!oldest && index.messages > 0) oldest = index.read(index.first);
  const { first, last, messages, lastTime } = index;
  return {
    messages,
    bytes: index.bytes,
    first_seq: last === 0 ? 0 : first,
    first_ts: oldest ? formatTime(stream.dateOf(oldest.stamp)) : NO_TIME,
    last_seq: last,
    last_ts: lastTime > 0 ? formatTime(stream.dateOf(lastTime)) : NO_TIME,
    num_subjects: index.subjects.size || undefined,
    num_deleted: last - first + 1 - messages || undefined,
    consumer_count: consumers.size,
  };
}

export function streamInfo({ domain }: Site, hosted: HostedStream): Json & { state: Json } {
  const { config, created } = hosted.stream,
    origins = hosted.origins().map(sourceInfo);
  return {
    config: { ...config, metadata: shownMetadata(config.metadata) },
    created,
    state: streamState(hosted),
    domain,
    mirror: config.mirror && origins[0],
    sources: config.sources && origins,
    ts: formatTime(Date.now()),
  };
}

function sourceInfo([source, progress]: [SourceConfig, Progress | undefined]): Json {
  const { name, external, filter_subject, subject_transforms } = source;
  const idle = {
    lag: 0,
    activeAt: undefined,
    error: failure(10029, "nothing copies it from the hub"),
  };
  const { lag, activeAt, error } = progress ?? idle;
  const active = activeAt === undefined
    ? -1
    : Math.round((performance.now() - activeAt) * NANOS_PER_MS);
  return { name, external, lag, active, error, filter_subject, subject_transforms };
}

export function consumerInfo(consumer: Consumer): Json {
  const { stream, name, config, cursor, demand, pausedMs } = consumer;
  const dateOf = (stamp: number): string | undefined =>
    stamp > 0 ? formatTime(stream.dateOf(stamp)) : undefined;
  return {
    stream_name: stream.name,
    name,
    created: consumer.note.created,
    config: { ...config, metadata: shownMetadata(config.metadata) },
    delivered: {
      consumer_seq: cursor.count,
      stream_seq: cursor.delivered,
      last_active: dateOf(consumer.deliveredAt),
    },
    ack_floor: {
      consumer_seq: cursor.floorNumber,
      stream_seq: cursor.floorOffset,
      last_active: dateOf(consumer.acknowledgedAt),
    },
    num_ack_pending: cursor.pending.size,
    num_redelivered: config.max_deliver === 1 ? 0 : cursor.repeated + (cursor.abandoned?.size ?? 0),
    num_waiting: demand instanceof Push ? 0 : demand.count,
    num_pending: consumer.lag,
    push_bound: (demand instanceof Push && demand.isPresent) || undefined,
    paused: pausedMs > 0 || undefined,
    pause_remaining: pausedMs * NANOS_PER_MS || undefined,
    ts: formatTime(Date.now()),
  };
}

export function accountInfo({ account, domain }: Site): Json {
  const { file, memory } = account.pools,
    orNone = (limit: number): number => limit < Infinity ? limit : -1;
  return {
    memory: memory.usedBytes,
    storage: file.usedBytes,
    reserved_memory: memory.reservedBytes,
    reserved_storage: file.reservedBytes,
    streams: account.streams,
    consumers: account.consumers,
    limits: {
      max_memory: orNone(memory.maxBytes),
      max_storage: orNone(file.maxBytes),
      max_streams: MAX_STREAMS,
      max_consumers: MAX_CONSUMERS,
      max_ack_pending: -1,
      memory_max_stream_bytes: -1,
      storage_max_stream_bytes: -1,
      max_bytes_required: false,
    },
    domain,
    api: { level: API_LEVEL, total: account.requests, errors: account.errors },
  };
}
