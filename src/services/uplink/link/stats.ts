/** The state of the link to the hub. Counts run from the relay's start. */
export interface UplinkStats {
  /** Whether messages can cross now. While it is down, the relay keeps trying. */
  state: "up" | "down";
  /** When the state last changed, in ms since the epoch. With `dataDir`, an outage spans restarts. */
  since: number;
  /** The `host:port` that the link is up to. */
  address: string | undefined;
  /** The name of the server there. */
  server: string | undefined;
  /** Why the link is down. */
  lastError: string | undefined;
  /** While it is down, each `host:port` that is tried, with why it last failed. */
  addressErrors: Record<string, string>;
  /** The time that the last ping took, with its wait behind other data. */
  rttMs: number | undefined;
  /** How often the link came up. */
  connects: number;
  /** Attempts that did not bring it up. */
  failedAttempts: number;
  /** Messages to the hub, live and forwarded. */
  sentMessages: number;
  /** Messages from the hub. */
  receivedMessages: number;
  /** All protocol bytes to the hub, before TLS. */
  sentBytes: number;
  /** All protocol bytes from the hub, after TLS. */
  receivedBytes: number;
  /** Output that waits for the link now. */
  pendingBytes: number;
  /** Live messages dropped because `maxPending` was reached. */
  droppedMessages: number;
  /** Output that was pending when the link went down. */
  droppedBytes: number;
  /** Live messages, either way, that were too large or that the hub does not permit. */
  refusedMessages: number;
  /** Subscriptions that work within the site only, because the hub would not take them. */
  refusedSubscriptions: number;
  /** Filters that the hub has asked for now. */
  hubSubscriptions: number;
  /** Filters that the relay has asked for now. */
  localSubscriptions: number;
}
