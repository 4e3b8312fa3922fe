// Every number of `relay.stats()`, with its metric's name and what it means. Prometheus, the table
// of drops and the health check all read this, so a counter that is added here shows everywhere.
import type { Stats } from "./source.ts";

export type Level = "ok" | "warning" | "error";

/** A name that ends in `_total` is a counter. A drop also says how bad it is when it grows. */
type Entry = readonly [metric: string, meaning: string, drop?: Level];

const RELAY: Record<string, Entry> = {
  connections: ["connections", "Clients connected"],
  totalConnections: ["accepted_connections_total", "Clients accepted"],
  subscriptions: ["subscriptions", "Subscriptions"],
  cachedRoutes: ["cached_routes", "Subjects whose routes are cached"],
  routeMisses: ["route_misses_total", "Routes that had to be worked out"],
  inMsgs: ["in_messages_total", "Messages from clients"],
  inBytes: ["in_bytes_total", "Headers and payloads from clients"],
  outMsgs: ["out_messages_total", "Messages to clients"],
  outBytes: ["out_bytes_total", "Headers and payloads to clients"],
  pendingBytes: ["pending_bytes", "Memory that holds output for clients"],
  stalls: ["stalls_total", "Times a publisher waited for a subscriber"],
  batches: ["batches_total", "Batches routed"],
  batchExpansions: ["batch_expansions_total", "Batches that had to be opened"],
  memoryCollections: ["memory_collections_total", "Collections that the memory budget forced"],
  memoryCutOffs: ["memory_cut_offs_total", "Clients cut off at the memory budget", "warning"],
  slowConsumers: ["slow_consumers_total", "Slow consumers cut off", "warning"],
  droppedBytes: ["dropped_bytes_total", "Bytes unsent when a client left", "ok"],
  staleConnections: ["stale_connections_total", "Silent clients dropped", "warning"],
  refusedConnections: ["refused_connections_total", "Connections refused", "warning"],
  authFailures: ["auth_failures_total", "Logins refused", "warning"],
  permissionViolations: ["permission_violations_total", "Permission violations", "warning"],
  protocolErrors: ["protocol_errors_total", "Protocol errors", "warning"],
  badBatches: ["bad_batches_total", "Damaged batches refused", "warning"],
};

const LOG: Record<string, Entry> = {
  firstOffset: ["first_offset", "The oldest offset that can be read"],
  lastOffset: ["last_offset", "The newest offset on disk"],
  messages: ["messages", "Messages held"],
  bytes: ["bytes", "Size of the messages held"],
  oldestTime: ["oldest_timestamp_seconds", "When the oldest message arrived"],
  diskBytes: ["disk_bytes", "Size of the segment files"],
  segments: ["segments", "Segment files"],
  pendingBytes: ["pending_bytes", "Bytes waiting for the disk"],
  appended: ["appended_total", "Messages taken"],
  syncs: ["syncs_total", "Syncs of the disk"],
  compacted: ["compacted_total", "Messages replaced by later ones"],
  duplicates: ["duplicates_total", "Publishes whose id was known"],
  stalls: ["stalls_total", "Times a publisher waited for the disk"],
  fetches: ["fetches_total", "Fetch requests served"],
  repacked: ["repacked_total", "Batches packed anew"],
  readExpansions: ["read_expansions_total", "Batches opened for a reader"],
  compactionExpansions: ["compaction_expansions_total", "Batches opened by compaction"],
  dropped: ["dropped_total", "Messages given up to retention", "ok"],
  refused: ["refused_total", "Messages turned away", "error"],
  failed: ["failed_total", "Messages lost to a failed write", "error"],
  damaged: ["damaged_total", "Messages damaged on disk", "error"],
};

const LOSSES: Record<string, Entry> = {
  dropped: ["dropped_total", "Messages given up to limits", "ok"],
  // A wrong expected sequence is one, and is part of a bucket's everyday use.
  refused: ["refused_total", "Messages turned away", "ok"],
  missed: ["missed_total", "Messages removed before a consumer had settled them", "ok"],
  failed: ["failed_total", "Messages lost to a failed write", "error"],
  damaged: ["damaged_total", "Messages damaged on disk", "error"],
};

const JETSTREAM: Record<string, Entry> = {
  storageBytes: ["storage_bytes", "Size of the messages in file streams"],
  memoryBytes: ["memory_bytes", "Size of the messages in memory streams"],
  bookkeepingBytes: ["bookkeeping_bytes", "Memory for what is known of streams and consumers"],
  waitingPulls: ["waiting_pulls", "Pulls that wait"],
  requests: ["requests_total", "Requests to the API"],
  requestErrors: ["request_errors_total", "Requests that were answered with an error"],
  ...LOSSES,
};

/** There may be thousands of these two, so they are read only for Prometheus. */
export const STREAM: Record<string, Entry> = {
  messages: ["messages", "Messages held"],
  bytes: ["bytes", "Size of the messages held"],
  firstSequence: ["first_sequence", "The oldest message's sequence"],
  lastSequence: ["last_sequence", "The newest sequence on disk"],
  sourceLag: ["source_lag_messages", "Messages that its mirror or sources have yet to copy"],
  ...LOSSES,
};

export const CONSUMER: Record<string, Entry> = {
  lag: ["lag_messages", "Messages yet to be delivered"],
  unacknowledged: ["unacknowledged_messages", "Messages delivered and not acknowledged"],
  redelivered: ["redelivered_messages", "Unacknowledged messages that were delivered again"],
  delivered: ["delivered_total", "Deliveries"],
  missed: LOSSES.missed,
};

const MQTT: Record<string, Entry> = {
  connections: ["connections", "MQTT clients connected"],
  sessions: ["sessions", "Sessions that outlast their connections"],
  offlineSessions: ["offline_sessions", "Sessions whose clients are away"],
  queued: ["queued_messages", "Messages that subscribers have yet to acknowledge"],
  queuedBytes: ["queued_bytes", "Memory for sessions and their messages"],
  retained: ["retained_messages", "Retained messages"],
  retainedBytes: ["retained_bytes", "Memory for retained messages"],
  dropped: ["dropped_total", "Messages not queued or not retained at a limit", "error"],
  // Clients ask for these two, as a log's options ask for retention.
  expired: ["expired_total", "Messages that expired while they waited", "ok"],
  abandoned: ["abandoned_total", "Messages given up with their session", "ok"],
  unmapped: ["unmapped_total", "Messages whose subject has no topic", "warning"],
  oversized: ["oversized_total", "Messages too large for their subscriber", "warning"],
};

const UPLINK: Record<string, Entry> = {
  since: ["changed_timestamp_seconds", "When the link last went up or down"],
  rttMs: ["rtt_seconds", "The time that the last ping took"],
  connects: ["connects_total", "Times the link came up"],
  failedAttempts: ["failed_attempts_total", "Attempts that did not bring it up"],
  sentMessages: ["sent_messages_total", "Messages to the hub"],
  receivedMessages: ["received_messages_total", "Messages from the hub"],
  sentBytes: ["sent_bytes_total", "Protocol bytes to the hub"],
  receivedBytes: ["received_bytes_total", "Protocol bytes from the hub"],
  pendingBytes: ["pending_bytes", "Output that waits for the link"],
  hubSubscriptions: ["hub_subscriptions", "Filters that the hub has asked for"],
  localSubscriptions: ["local_subscriptions", "Filters that the relay has asked for"],
  droppedMessages: ["dropped_messages_total", "Live messages dropped", "warning"],
  droppedBytes: ["dropped_bytes_total", "Bytes unsent when the link fell", "warning"],
  refusedMessages: ["refused_messages_total", "Live messages refused", "warning"],
  refusedSubscriptions: ["refused_subscriptions_total", "Subscriptions refused", "warning"],
};

const FORWARD: Record<string, Entry> = {
  backlogMessages: ["backlog_messages", "Messages that the hub has not confirmed"],
  backlogBytes: ["backlog_bytes", "Size of the backlog"],
  oldestAgeMs: ["oldest_age_seconds", "How long the oldest message of the backlog has waited"],
  confirmedOffset: ["confirmed_offset", "The offset up to which nothing is left to do"],
  forwarded: ["forwarded_total", "Messages confirmed by the hub"],
  dropped: ["dropped_total", "Messages lost before they were sent", "error"],
  // The log's own counter of the same messages raises the alarm.
  refused: ["refused_total", "Messages that the log turned away", "ok"],
  setAside: ["set_aside_total", "Messages set aside in files", "warning"],
  withheld: ["withheld_total", "Messages withheld by allow and deny", "ok"],
  unchanged: ["unchanged_total", "Messages left out by changesOnly"],
  unverified: ["unverified_total", "Messages possibly stored twice", "warning"],
};

const MIRROR: Record<string, Entry> = {
  lag: ["lag_messages", "Messages that the hub last said were still to come"],
  lastSequence: ["last_sequence", "The hub's sequence of the newest message copied"],
  replacements: ["replacements_total", "Times the copy was replaced by a new one"],
  copied: ["copied_total", "Messages copied"],
  removed: ["removed_total", "Messages removed because the hub had removed them"],
  published: ["published_total", "Messages published at the site"],
  missed: ["missed_total", "Messages gone before they were copied or published", "warning"],
  unheard: ["unheard_total", "Messages published to nobody", "warning"],
  withheld: ["withheld_total", "Messages that were not for this site", "ok"],
};

const ROLLUPS: Record<string, Entry> = {
  series: ["series", "Series held"],
  readings: ["readings_total", "Readings that went into a window"],
  summaries: ["summaries_total", "Summaries published"],
  partialSummaries: ["partial_summaries_total", "Partial summaries published"],
  freed: ["freed_total", "Idle series freed"],
  clockAheadMs: ["clock_ahead_seconds", "Lead over a system clock that was set back"],
  unreadable: ["unreadable_total", "Unreadable readings", "warning"],
  late: ["late_total", "Late readings", "warning"],
  future: ["future_total", "Readings from the future", "warning"],
  overflow: ["overflow_total", "Readings beyond maxSeries", "warning"],
  saveFailures: ["save_failures_total", "Failed saves of open windows", "warning"],
};

/** One number of a snapshot. */
export interface Reading {
  metric: string;
  meaning: string;
  /** The part that it belongs to, for people. */
  part: string;
  /** The name of its log or its mirror. */
  log: string | undefined;
  /** What Prometheus calls that name. */
  label: "log" | "stream";
  /** Times are in seconds, as Prometheus wants them. */
  value: number;
  drop: Level | undefined;
}

export function readings(stats: Stats): Reading[] {
  const all: Reading[] = [];
  function add(table: typeof RELAY, prefix: string, part: string, of?: object, log?: string): void {
    for (const [key, [name, meaning, drop]] of Object.entries(table)) {
      const number = of && Reflect.get(of, key);
      if (typeof number !== "number") continue;
      const value = name.endsWith("_seconds") ? number / 1000 : number;
      const label = table === MIRROR ? "stream" : "log";
      all.push({ metric: `skerry_${prefix}${name}`, meaning, part, log, label, value, drop });
    }
  }
  add(RELAY, "", "Clients", stats);
  for (const [name, log] of Object.entries(stats.logs ?? {})) {
    add(LOG, "log_", `Log "${name}"`, log, name);
  }
  add(JETSTREAM, "jetstream_", "JetStream", stats.jetstream);
  add(MQTT, "mqtt_", "MQTT", stats.mqtt);
  add(UPLINK, "uplink_", "Uplink", stats.uplink);
  for (const [name, log] of Object.entries(stats.forward ?? {})) {
    add(FORWARD, "forward_", `Forwarding of "${name}"`, log, name);
  }
  for (const [name, mirror] of Object.entries(stats.mirrors ?? {})) {
    add(MIRROR, "mirror_", `Mirror "${name}"`, mirror, name);
  }
  add(ROLLUPS, "rollup_", "Rollups", stats.rollups);
  return all;
}
