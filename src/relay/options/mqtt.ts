import * as v from "valibot";
import { listenerEntries, type TlsOptions } from "./listeners.ts";
import { count, type Duration, duration, section, type Size, size } from "./values.ts";

/** MQTT 3.1, 3.1.1 and 5, with the same users and limits as the main listener. */
export interface MqttOptions {
  /** With 0, the system picks a free one. The WebSocket listener, if there is one, speaks MQTT too. */
  port: number;
  /** Default 127.0.0.1. */
  hostname?: string;
  /** Certificates of its own, or false for plain `mqtt://`. By default it follows the relay's `tls`. */
  tls?: false | Omit<TlsOptions, "first">;
  /** Sessions that outlast their connections. Default 100,000. */
  maxSessions?: number;
  /** Messages that may wait for one session. Default 100,000. */
  maxQueued?: number;
  /** The memory for all sessions and their messages. Default 256MiB. */
  maxQueuedBytes?: Size;
  /** The memory for retained messages. Default 256MiB. */
  maxRetainedBytes?: Size;
  /** How long a session may outlast its connection, whatever its client asks. Default: no limit. */
  maxSessionExpiry?: Duration;
  /** The longest keep-alive that a version 5 client is granted. Default: no limit. */
  maxKeepAlive?: Duration;
}

export const mqttSchema = section({
  ...listenerEntries,
  maxSessions: v.optional(count(1), 100_000),
  maxQueued: v.optional(count(1), 100_000),
  maxQueuedBytes: v.optional(size(1 << 10), "256MiB"),
  maxRetainedBytes: v.optional(size(1 << 10), "256MiB"),
  maxSessionExpiry: v.optional(duration(1000, 2 ** 41)),
  maxKeepAlive: v.optional(duration(1000, 65_535_000)),
});
