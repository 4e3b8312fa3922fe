import type { Broker } from "../../core/broker/broker.ts";
import type { Logger } from "../../core/logger.ts";
import type { Disk } from "../../io/storage/disk.ts";
import type { NatsServer } from "../../protocols/nats/server.ts";
import type { Settings } from "../options/schema.ts";

/** What an optional part of a relay is started with. */
export interface PartContext {
  readonly settings: Settings;
  readonly broker: Broker;
  readonly logger: Logger;
  readonly nats: NatsServer;
  /** Not set for the real one. */
  readonly disk?: Disk;
}

/** A running part. Parts close in the reverse of their starting order, after input has stopped. */
export interface Part<Stats> {
  /** If it `isBrief`, it may leave out what there can be thousands of. */
  stats(isBrief?: boolean): Stats;
  close(): Promise<void>;
}
