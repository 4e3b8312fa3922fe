import type { Broker } from "../../core/broker/broker.ts";
import type { RestConnection } from "./connection.ts";

/** What the routes of one relay share. */
export interface Site {
  readonly broker: Broker;
  /** Whether anything answers the requests that read logs. */
  readonly hasLogs: boolean;
  /** The open streams of live events, on which a user may have been sent requests. */
  readonly streams: Set<RestConnection>;
  /** Settles when the last list of newest messages has been gathered. */
  gathering: Promise<unknown>;
}

/** A request whose client has logged in. */
export interface Call {
  readonly site: Site;
  readonly connection: RestConnection;
  readonly request: Request;
  /** What follows the route's name, still percent-encoded. */
  readonly path: string;
  readonly query: URLSearchParams;
}
