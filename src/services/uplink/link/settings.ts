import type { Broker } from "../../../core/broker/broker.ts";
import type { SubjectRule } from "../../../core/message/subject_rule.ts";
import type { ServerAddress } from "../../../io/transport/server_address.ts";
import type { DialOptions } from "../../../protocols/nats/dialing/dial.ts";
import type { Login } from "../../../protocols/nats/dialing/login.ts";
import type { Prefix } from "./prefix.ts";

/** Sizes are in bytes. */
export interface LinkSettings extends Login {
  /** The hub tells relays apart by this. */
  readonly name: string;
  readonly addresses: readonly ServerAddress[];
  /** Whether to try the addresses that the hub announces, too. */
  readonly discover: boolean;
  readonly tls?: DialOptions["tls"];
  readonly outbound: SubjectRule;
  readonly inbound: SubjectRule;
  /** Not set if the hub spells all subjects as the site does. */
  readonly prefix?: Prefix;
  readonly timeoutMs: number;
  readonly maxPending: number;
  /** A bound on messages to the hub, besides the one that it announces. */
  readonly maxPayload: number;
}

/** What the parts of the link share, and what outlasts a connection. */
export interface LinkContext {
  readonly settings: LinkSettings;
  readonly counters: LinkCounters;
  readonly broker: Broker;
}

/** Plain counts since the start. `UplinkStats` says what each means. */
export class LinkCounters {
  connects = 0;
  failedAttempts = 0;
  sentMessages = 0;
  receivedMessages = 0;
  sentBytes = 0;
  receivedBytes = 0;
  droppedMessages = 0;
  droppedBytes = 0;
  refusedMessages = 0;
  refusedSubscriptions = 0;
}
