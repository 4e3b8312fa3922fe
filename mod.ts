/**
 * Skerry: an edge messaging relay that speaks the NATS protocol.
 *
 * @module
 */
export { type ErrorCode, RelayError } from "./src/protocol/errors.ts";
export type { AuthOptions } from "./src/relay/options/auth.ts";
export type { LimitOptions } from "./src/relay/options/limits.ts";
export type { LoggingOptions } from "./src/relay/options/logging.ts";
export type { RelayOptions } from "./src/relay/options/options.ts";
export type { Duration, Size } from "./src/relay/options/values.ts";
export { type Relay, startRelay } from "./src/relay/relay.ts";
export type { RelayStats } from "./src/relay/stats.ts";
