import type { Broker } from "../core/broker/broker.ts";
import type { Connections } from "../core/broker/connections.ts";
import type { LogsStats } from "../log/stats.ts";
import type { MqttStats } from "../protocols/mqtt/stats.ts";
import type { JetStreamStats } from "../services/jetstream/stats.ts";
import type { RollupStats } from "../services/rollup/stats.ts";
import type { ForwardStats } from "../services/uplink/forward/stats.ts";
import type { UplinkStats } from "../services/uplink/link/stats.ts";
import type { MirrorStats } from "../services/uplink/mirror/stats.ts";

/** The counters of the optional parts that are in use. */
export interface PartStats {
  /** The logs. */
  logs?: LogsStats;
  /** The relay's own JetStream. */
  jetstream?: JetStreamStats;
  /** MQTT's sessions and retained messages. */
  mqtt?: MqttStats;
  /** The link to the hub. */
  uplink?: UplinkStats;
  /** The logs that are forwarded to the hub. */
  forward?: ForwardStats;
  /** Each mirror by the name of its stream. One of a stream's `sources` is `STREAM/SOURCE`. */
  mirrors?: Record<string, MirrorStats>;
  /** The rollups. */
  rollups?: RollupStats;
}

/** A snapshot of a relay's counters. Counts run from its start. */
export interface RelayStats extends PartStats {
  /** Clients connected now. */
  connections: number;
  /** Clients ever accepted. */
  totalConnections: number;
  /** Clients turned away for the connection limit, or for sending no CONNECT in time. */
  refusedConnections: number;
  /** Subscriptions now. */
  subscriptions: number;
  /** Subjects whose routes are cached now. */
  cachedRoutes: number;
  /** How often a route had to be worked out. */
  routeMisses: number;
  /** Messages from clients, those inside batches included. */
  inMsgs: number;
  /** Their headers and payloads, as sent. */
  inBytes: number;
  /** Messages to clients. */
  outMsgs: number;
  /** Their headers and payloads, as sent. */
  outBytes: number;
  /** The memory that holds output for clients now. */
  pendingBytes: number;
  /** How often a publisher was made to wait for a subscriber. */
  stalls: number;
  /** Clients cut off for staying behind. */
  slowConsumers: number;
  /** Clients dropped for answering no pings. */
  staleConnections: number;
  /** Output that was pending when its connection ended. */
  droppedBytes: number;
  /** Logins refused. */
  authFailures: number;
  /** Publishes and subscriptions refused. */
  permissionViolations: number;
  /** Clients closed for breaking the protocol or one of its limits. */
  protocolErrors: number;
  /** Garbage collections that `limits.memory` forced. */
  memoryCollections: number;
  /** Clients cut off for holding the most when `limits.memory` was reached. */
  memoryCutOffs: number;
  /** Batches routed. */
  batches: number;
  /** Batches that the relay had to open. */
  batchExpansions: number;
  /** Batches refused as damaged. */
  badBatches: number;
}

export function brokerStats(broker: Broker, connections: Connections): RelayStats {
  const { registry, counters, backpressure: { pool } } = broker;
  return {
    connections: connections.open.size,
    pendingBytes: pool.lentBytes,
    ...registry.stats(),
    ...connections.traffic(),
    ...counters,
  };
}
