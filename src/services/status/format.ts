// What a site and `skerry fleet` say to each other. docs/reference/fleet.md describes it.

/** One subject for all sites, since the hub tells each site of every other's subscriptions. */
export const ASK_SUBJECT = "$SKERRY.STATUS.ASK";
/** The site's name follows, so that the hub's permissions can bind a site to its name. */
export const SITE_PREFIX = "$SKERRY.STATUS.SITE.";

/** It changes only if a field changes its meaning. A reader skips fields that it does not know. */
export const FORMAT = 1;
export const MAX_PROBLEMS = 5, MAX_TEXT_LENGTH = 240;
/** Room for the most problems, even if JSON escapes every character. */
export const MAX_STATUS_BYTES = 8192;

/** It holds spans and no times, because a site's clock may be wrong. */
export interface Status {
  version: string;
  health: "ok" | "warning" | "error";
  /** The worst first. */
  problems: { level: "warning" | "error"; text: string }[];
  uptimeMs: number;
  backlog: number;
  backlogAgeMs: number;
  mirrorLag: number;
  diskBytes: number;
  sentBytes: number;
  receivedBytes: number;
  /** Set in the last status before a clean stop. */
  stopped?: boolean;
}

export function clip(text: string, length: number = MAX_TEXT_LENGTH): string {
  return (text.length > length ? `${text.slice(0, length - 1)}…` : text).toWellFormed();
}
