import type { Connections } from "../../core/broker/connections.ts";
import type { PartContext } from "../parts/part.ts";
import type { Parts } from "../parts/parts.ts";

/** The relay that a trace looks at. */
export interface Traced {
  readonly context: PartContext;
  readonly connections: Connections;
  readonly parts: Parts;
}

export interface Question {
  readonly subject: string;
  /** By default it is a topic if the relay has MQTT, and it holds a slash or a blank. */
  readonly as?: string;
  /** Who publishes. By default, someone who may. */
  readonly user?: string;
}

/** What the asker may be shown. */
export interface Sight {
  /** Clients' names, users and filters. */
  readonly clients: boolean;
  /** The permissions of users, and the filters of the uplink's rules. */
  readonly rules: boolean;
}

/** One place where a message is taken or stopped. */
export interface Step {
  readonly kind: string;
  readonly name: string;
  /** Of a queue group's members one gets it, in turn. What is forwarded gets there later. */
  readonly outcome: "yes" | "no" | "in turn" | "later" | "perhaps";
  readonly why: string;
}

export interface Trace {
  readonly subject: string;
  /** Set if the question was read as an MQTT topic. */
  readonly topic?: string;
  readonly verdict: string;
  readonly arrives: boolean;
  readonly steps: readonly Step[];
}
