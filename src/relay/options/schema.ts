import * as v from "valibot";
import { type AuthOptions, authSchema } from "./auth.ts";
import { type JetStreamOptions, jetstreamSchema } from "./jetstream.ts";
import { type LimitOptions, limitsSchema } from "./limits.ts";
import {
  type RestOptions,
  restSchema,
  type TlsOptions,
  tlsSchema,
  type WebSocketOptions,
  websocketSchema,
} from "./listeners.ts";
import { type LoggingOptions, loggingSchema } from "./logging.ts";
import { type LogOptions, logsSchema } from "./logs.ts";
import { type MirrorOptions, mirrorsSchema } from "./mirrors.ts";
import { type MonitorOptions, monitorSchema } from "./monitor.ts";
import { type MqttOptions, mqttSchema } from "./mqtt.ts";
import { type RollupOptions, rollupsSchema } from "./rollups.ts";
import { type UplinkOptions, uplinkSchema } from "./uplink.ts";
import { port, section, text } from "./values.ts";

/** The options of `startRelay`. The config file has the same shape. */
export interface RelayOptions {
  /** Names the relay to its clients and to the hub. */
  name?: string;
  /** The address to listen on. Default 127.0.0.1. */
  hostname?: string;
  /** Default 4222. With 0, the system picks a free one. */
  port?: number;
  /** The folder for logs and other state. It is made if it is missing. */
  dataDir?: string;
  /** Durable logs, by name. They need `dataDir`. */
  logs?: Record<string, LogOptions>;
  /** Serves JetStream's API: streams, consumers, buckets and objects. It needs `dataDir` or `inMemory`. */
  jetstream?: boolean | JetStreamOptions;
  /** The NATS hub to join as a leaf. */
  uplink?: UplinkOptions;
  /** Copies of the hub's streams, buckets and object stores. They need `uplink`, and turn `jetstream` on. */
  mirrors?: MirrorOptions[];
  /** Rules that summarise numeric messages over windows of time. */
  rollups?: RollupOptions[];
  /** Who may connect. By default, anyone who can reach the port. */
  auth?: AuthOptions;
  /** Makes clients use TLS. */
  tls?: TlsOptions;
  /** A listener for browsers. */
  websocket?: WebSocketOptions;
  /** A listener for MQTT. With `dataDir`, its sessions and retained messages are stored. */
  mqtt?: MqttOptions;
  /** A listener for HTTP: publishing, requests, server-sent events and last values. */
  rest?: RestOptions;
  /** A dashboard, JSON endpoints and Prometheus metrics, over HTTP. */
  monitor?: MonitorOptions;
  /** Bounds on what clients may ask. */
  limits?: LimitOptions;
  /** What is written to standard error. */
  logging?: LoggingOptions;
}

export const optionsSchema = section({
  name: v.optional(v.pipe(
    text,
    v.regex(/^[\w-]{1,64}$/, "use up to 64 letters, digits, hyphens and underscores"),
  )),
  hostname: v.optional(text, "127.0.0.1"),
  port: v.optional(port, 4222),
  dataDir: v.optional(text),
  logs: v.optional(logsSchema),
  jetstream: v.optional(jetstreamSchema),
  uplink: v.optional(uplinkSchema),
  mirrors: v.optional(mirrorsSchema),
  rollups: v.optional(rollupsSchema),
  auth: v.optional(authSchema),
  tls: v.optional(tlsSchema),
  websocket: v.optional(websocketSchema),
  mqtt: v.optional(mqttSchema),
  rest: v.optional(restSchema),
  monitor: v.optional(monitorSchema),
  limits: v.optional(limitsSchema, {}),
  logging: v.optional(loggingSchema, {}),
});

/** Options that have been checked, with defaults filled in, in bytes and milliseconds. */
export type Settings = v.InferOutput<typeof optionsSchema>;
