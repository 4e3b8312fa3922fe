/** What the rollups have done. Counts run from the relay's start, and count each field apart. */
export interface RollupStats {
  /** Series held now: one for each subject and field. */
  series: number;
  /** Readings that went into a window. */
  readings: number;
  /** Summaries published. */
  summaries: number;
  /** Of those, how many say `"partial": true`. */
  partialSummaries: number;
  /** Readings left out because their value, time or subject could not be used. */
  unreadable: number;
  /** Readings left out because their window had closed, or their device's clock was not set. */
  late: number;
  /** Readings left out because their time was more than `maxAhead` in the future. */
  future: number;
  /** Readings left out because their series would have been one more than `maxSeries`. */
  overflow: number;
  /** Series freed after standing idle. */
  freed: number;
  /** How far the rollups' time is ahead of a system clock that was set back. */
  clockAheadMs: number;
  /** How often the open windows could not be saved. */
  saveFailures: number;
}
