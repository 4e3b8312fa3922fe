/** A snapshot of the MQTT side of a relay. */
export interface MqttStats {
  /** MQTT clients connected now. */
  connections: number;
  /** Sessions that outlast their connections, whether their clients are there or not. */
  sessions: number;
  /** Those whose clients are away. */
  offlineSessions: number;
  /** Messages with QoS 1 or 2 that subscribers have yet to acknowledge. */
  queued: number;
  /** What the sessions count for against `mqtt.maxQueuedBytes`. */
  queuedBytes: number;
  /** Retained messages. */
  retained: number;
  /** What they count for against `mqtt.maxRetainedBytes`. */
  retainedBytes: number;
  /** Messages that were not queued or not retained, because a limit was reached. */
  dropped: number;
  /** Messages whose own expiry interval passed while they waited. */
  expired: number;
  /** Messages not yet acknowledged when their session ended, or no longer allowed to its user. */
  abandoned: number;
  /** Messages kept from a subscriber because their subject is that of no topic. */
  unmapped: number;
  /** Messages kept from a subscriber because they were over its maximum packet size. */
  oversized: number;
  /** Why sessions and retained messages cannot be stored now. */
  diskError: string | undefined;
}

export type MqttLosses = Pick<
  MqttStats,
  "dropped" | "expired" | "abandoned" | "unmapped" | "oversized"
>;

/** One session that outlasts its connection, as the monitor lists it. */
export interface SessionSummary {
  readonly clientId: string;
  /** Unset while its client is connected. */
  readonly offlineMs: number | undefined;
  readonly subscriptions: number;
  readonly queued: number;
  readonly queuedBytes: number;
  readonly dropped: number;
}
