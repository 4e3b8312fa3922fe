/** How one log's forwarding stands. Counts are of messages, since the relay started. */
export interface ForwardedLogStats {
  /** "waiting" means that the hub does not take the data, or that none may leave: see `problem`. */
  state: "offline" | "idle" | "sending" | "waiting";
  /** Why it is waiting, and what to do. */
  problem: string | undefined;
  /** How many of the log's subjects the uplink's `allow` and `deny` let leave the site. */
  leaving: "all" | "some" | "none";
  /** Logged, and not yet confirmed by the hub. */
  backlogMessages: number;
  /** What those take in the log. */
  backlogBytes: number;
  /** How long the oldest of them has waited, or 0. */
  oldestAgeMs: number;
  /** The log's offset up to which nothing is left to do. */
  confirmedOffset: number;
  /** Confirmed by the hub. */
  forwarded: number;
  /** Lost to the log's `maxAge`, to `whenFull: "drop"`, to a forced purge or to damage on disk. */
  dropped: number;
  /** Turned away by the log, as when it is full. */
  refused: number;
  /** Refused for good by the hub, and kept in files. */
  setAside: number;
  /** Kept from leaving by the uplink's `allow` and `deny`. */
  withheld: number;
  /** Left out by `changesOnly`. */
  unchanged: number;
  /** Sent again without proof that the hub lacked them, so possibly stored twice. */
  unverified: number;
}

/** Each forwarded log by its name. The link's state and bytes are in `relay.stats().uplink`. */
export type ForwardStats = Record<string, ForwardedLogStats>;
