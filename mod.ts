/**
 * Skerry: an edge messaging relay that speaks the NATS protocol.
 *
 * @module
 */
export { type ErrorCode, RelayError } from "./src/core/message/errors.ts";
export type { AuthOptions, SubjectRule, UserOptions } from "./src/relay/options/auth.ts";
export type { RestOptions, TlsOptions, WebSocketOptions } from "./src/relay/options/listeners.ts";
export type { LimitOptions } from "./src/relay/options/limits.ts";
export type { LoggingOptions } from "./src/relay/options/logging.ts";
export type { MqttOptions } from "./src/relay/options/mqtt.ts";
export type { MqttStats } from "./src/protocols/mqtt/stats.ts";
export type { MonitorOptions } from "./src/relay/options/monitor.ts";
export type { RelayOptions } from "./src/relay/options/schema.ts";
export type { Duration, Size } from "./src/relay/options/values.ts";
export { type Relay, startRelay } from "./src/relay/relay.ts";
export type { PartStats, RelayStats } from "./src/relay/stats.ts";
export type { Codec } from "./src/core/message/batch/format.ts";
export { connect } from "./src/client/connect.ts";
export type * from "./src/client/types.ts";
export type * from "./src/client/log_types.ts";
export type { HeaderValues, MessageHeaders } from "./src/core/message/headers.ts";
export type { RollupOptions } from "./src/relay/options/rollups.ts";
export type { RollupStats } from "./src/services/rollup/stats.ts";
export type { LogOptions } from "./src/relay/options/logs.ts";
export type { ForwardOptions } from "./src/relay/options/forward.ts";
export type { LogsStats, LogStats } from "./src/log/stats.ts";
export type { JetStreamOptions } from "./src/relay/options/jetstream.ts";
export type { MirrorOptions } from "./src/relay/options/mirrors.ts";
export type {
  ConsumerStats,
  JetStreamStats,
  StreamLosses,
  StreamStats,
} from "./src/services/jetstream/stats.ts";
export type { UplinkOptions } from "./src/relay/options/uplink.ts";
export type { UplinkStats } from "./src/services/uplink/link/stats.ts";
export type { ForwardedLogStats, ForwardStats } from "./src/services/uplink/forward/stats.ts";
export type { MirrorStats } from "./src/services/uplink/mirror/stats.ts";
