/** How one mirror stands. Counts run from the relay's start. */
export interface MirrorStats {
  /** "waiting" means that the link is up and nothing can be copied: see `problem`. */
  state: "offline" | "copying" | "current" | "waiting";
  /** Why it is waiting, and what to do. */
  problem: string | undefined;
  /** How many messages the hub last said were still to come. */
  lag: number;
  /** The hub's sequence of the newest message that was copied. */
  lastSequence: number;
  /** How often the copy was replaced, as when the hub's stream was made anew. */
  replacements: number;
  /** Messages copied from the hub. */
  copied: number;
  /** Removed because the hub no longer had them. */
  removed: number;
  /** Gone from the hub before they were copied, or from the copy before they were published. */
  missed: number;
  /** Published at the site, to someone. */
  published: number;
  /** Published when nothing at the site took their subject. */
  unheard: number;
  /** Not published, being another site's, this site's own forwarded ones, or in `uplink.deny`. */
  withheld: number;
}

export type MirrorCounts = Pick<
  MirrorStats,
  "copied" | "removed" | "missed" | "published" | "unheard" | "withheld"
>;
