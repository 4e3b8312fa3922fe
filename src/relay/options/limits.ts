import * as v from "valibot";
import { defaultShares, type Limits } from "../../core/broker/settings.ts";
import { count, type Duration, duration, section, type Size, size } from "./values.ts";

/** What one client, and all together, may ask of a relay. */
export interface LimitOptions {
  /** The most that the whole process may hold. The defaults of other limits then follow from it. */
  memory?: Size;
  /** The largest message, headers included. Default 1 MiB. */
  maxPayload?: Size;
  /** The longest protocol line, which bounds subjects. Default 4 KiB. */
  maxControlLine?: Size;
  /** Default 65,536. */
  maxConnections?: number;
  /** For each connection. Default 500,000. */
  maxSubscriptions?: number;
  /** Output waiting for one connection, before it is cut off. Default 32 MiB. */
  maxPending?: Size;
  /** Memory for the output of all connections. Default 128 MiB. */
  maxTotalPending?: Size;
  /** The time to send CONNECT. Default 2 s with auth, and 30 s without. */
  connectTimeout?: Duration;
  /** How long a lagging subscriber may hold its publishers up. Default 1.2 s. */
  maxStall?: Duration;
  /** Default 1 minute. */
  pingInterval?: Duration;
  /** The unanswered pings after which a client is dropped. Default 2. */
  maxPingsOut?: number;
}

const fields = section({
  memory: v.optional(size()),
  maxPayload: v.optional(size(1, 64 << 20), "1MiB"),
  maxControlLine: v.optional(size(64, 1 << 20), "4KiB"),
  maxConnections: v.optional(count(1), 65_536),
  maxSubscriptions: v.optional(count(1, 10_000_000), 500_000),
  maxPending: v.optional(size(), "32MiB"),
  maxTotalPending: v.optional(size(), "128MiB"),
  connectTimeout: v.optional(duration()),
  maxStall: v.optional(duration(0), "1200ms"),
  pingInterval: v.optional(duration(), "1m"),
  maxPingsOut: v.optional(count(1), 2),
});

export const limitsSchema = v.pipe(
  fields,
  v.check(
    (limits) => limits.maxPending >= 2 * limits.maxPayload,
    "maxPending must be at least twice maxPayload, or one message could cut a subscriber off",
  ),
  v.check(
    (limits) => limits.maxTotalPending >= limits.maxPending,
    "maxTotalPending must be at least maxPending",
  ),
  v.transform((limits) => ({ ...limits, shares: defaultShares(limits) })),
);

export function toLimits(checked: v.InferOutput<typeof limitsSchema>, hasAuth: boolean): Limits {
  const { connectTimeout, maxStall, pingInterval, ...same } = checked;
  return {
    ...same,
    connectTimeoutMs: connectTimeout ?? (hasAuth ? 2000 : 30_000),
    maxStallMs: maxStall,
    pingIntervalMs: pingInterval,
  };
}
