import type { Limits } from "../../core/broker/settings.ts";
import type { Logger } from "../../core/logger.ts";
import type { Registry } from "../../core/registry/registry.ts";
import type { Server } from "../../protocols/nats/server.ts";
import type { Settings } from "../options/options.ts";
import type { RelayStats } from "../stats.ts";

/** What an optional part of a relay is started with. */
export interface PartContext {
  readonly settings: Settings;
  readonly limits: Limits;
  readonly registry: Registry;
  readonly logger: Logger;
  readonly server: Server;
  /** The whole relay's counters. */
  stats(): RelayStats;
}

/** A running part. Parts close in the reverse of their starting order, after input has stopped. */
export interface Part<Stats> {
  stats(): Stats;
  close(): Promise<void>;
}
