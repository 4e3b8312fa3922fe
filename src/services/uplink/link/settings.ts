import type { SubjectRule } from "../../../core/message/subject_rule.ts";
import type { DialOptions } from "../../../protocols/nats/dialing/dial.ts";
import type { Login } from "../../../protocols/nats/dialing/login.ts";
import type { HubAddress } from "./hub_address.ts";

/** Sizes are in bytes. */
export interface LinkSettings {
  /** The hub tells relays apart by this. */
  readonly name: string;
  readonly addresses: readonly HubAddress[];
  /** Whether to try the addresses that the hub announces, too. */
  readonly discover: boolean;
  readonly login: Login;
  readonly tls: DialOptions["tls"];
  readonly outbound: SubjectRule;
  readonly inbound: SubjectRule;
  readonly timeoutMs: number;
  readonly maxPending: number;
  /** A bound on messages to the hub, besides the one that it announces. */
  readonly maxPayload: number;
  /** The relay's own limits, which hold for the hub as they do for a client. */
  readonly local: {
    readonly maxPayload: number;
    readonly maxControlLine: number;
    readonly maxStallMs: number;
  };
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
