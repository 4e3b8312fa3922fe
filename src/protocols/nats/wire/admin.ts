// The requests that mend a relay, as in docs/reference/maintenance.md. Relay and client share them.

export const ADMIN_PREFIX = "$SKERRY.ADMIN.";

/** Each subject ends in the name of a log, but for that of the list. */
export const PURGE_PREFIX = "$SKERRY.ADMIN.PURGE.";
export const ASIDE_LIST = "$SKERRY.ADMIN.ASIDE.LIST";
export const ASIDE_RETRY_PREFIX = "$SKERRY.ADMIN.ASIDE.RETRY.";
export const ASIDE_DROP_PREFIX = "$SKERRY.ADMIN.ASIDE.DROP.";

/** The name of an empty file by which a client shows that it may write to the data folder. */
export const PASS_NAME = /^pass-[\da-f]{32}\.tmp$/;

export function newPassName(): string {
  return `pass-${crypto.getRandomValues(new Uint8Array(16)).toHex()}.tmp`;
}

/** A message that was set aside, as the list shows it. */
export interface AsideSummary {
  /** `LOG/EPOCH-OFFSET`. */
  readonly id: string;
  /** Why it was refused, or why its file cannot be read. The fields below are then missing. */
  readonly reason: string;
  readonly time?: string;
  readonly subject?: string;
  readonly count?: number;
  readonly bytes?: number;
}
