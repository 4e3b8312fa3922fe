// What the monitor needs of a relay. The counters are those of `relay.stats()`, which documents
// them; only the ones that are read by name are listed here.
import type { Counters, Limits } from "../../core/broker/settings.ts";
import type { LogsStats } from "../../log/stats.ts";
import type { JetStreamStats } from "../jetstream/stats.ts";
import type { MirrorStats } from "../uplink/mirror/stats.ts";
import type { Clients, Traffic } from "./clients.ts";

export interface Source {
  identity(): Identity;
  /** If it `isBrief`, it names no stream. */
  stats(isBrief?: boolean): Stats;
  readonly clients: Clients;
  readonly jetstream?: JetStreamSource;
  /** A reload may change them. */
  logs?(): Record<string, LogTerms> | undefined;
  /** MQTT's sessions that outlast their connections. */
  sessions?(): Iterable<SessionState>;
}

export interface SessionState
  extends Numbers<"subscriptions" | "queued" | "queuedBytes" | "dropped"> {
  readonly clientId: string;
  /** Unset while its client is connected. */
  readonly offlineMs: number | undefined;
}

/** What the options say of a log. */
export interface LogTerms {
  readonly maxBytes: number;
  readonly whenFull: string;
  readonly forward?: { readonly linger?: number };
}

/** JetStream in the words of its API. */
export interface JetStreamSource {
  account(): Record<string, unknown>;
  /** Nothing for a log of the config that has not been used as a stream. */
  stream(
    name: string,
  ): { info: Record<string, unknown>; consumers(): Record<string, unknown>[] } | undefined;
}

export interface Identity {
  id: string;
  name: string | undefined;
  version: string;
  hostname: string;
  port: number;
  authRequired: boolean;
  tlsRequired: boolean;
  limits: Limits;
}

type Numbers<Key extends string> = Readonly<Record<Key, number>>;

export interface Stats extends Traffic, Counters {
  connections: number;
  subscriptions: number;
  cachedRoutes: number;
  pendingBytes: number;
  logs?: LogsStats;
  jetstream?: JetStreamStats;
  mqtt?: MqttState;
  uplink?: UplinkState;
  forward?: Record<string, ForwardState>;
  mirrors?: Record<string, MirrorStats>;
  rollups?: object;
}

interface MqttState extends Numbers<"connections" | "sessions" | "offlineSessions" | "queued"> {
  retained: number;
  diskError: string | undefined;
}

interface UplinkState extends Numbers<"sentMessages" | "receivedMessages" | "hubSubscriptions"> {
  state: "up" | "down";
  since: number;
  address: string | undefined;
  server: string | undefined;
  lastError: string | undefined;
  addressErrors: Record<string, string>;
  rttMs: number | undefined;
  sentBytes: number;
  receivedBytes: number;
}

interface ForwardState extends Numbers<"backlogMessages" | "backlogBytes" | "oldestAgeMs"> {
  state: string;
  problem: string | undefined;
  leaving: string;
  confirmedOffset: number;
  forwarded: number;
  withheld: number;
  setAside: number;
  dropped: number;
  refused: number;
}
