import type { Entry } from "./entry.ts";

const MAX_CUTS = 3;
/** What is smaller than this holds up no ping by itself. */
export const LARGE_BYTES = 4 << 10;
/** The link counts the frame's line too, and what came since the PING before it. */
const SLACK_BYTES = 12 << 10;

/**
 * A PONG cannot pass the message that is being uploaded, so the hub hangs up on one that takes
 * longer than its pings allow, however often it is tried. This knows the message that does so.
 */
export class SlowUploads {
  /** Up to this offset, a parcel was cut that held several messages. They must go apart. */
  splitUpTo = 0;
  #offset = 0;
  #cuts = 0;

  /** The link has ended with `stuckBytes` unread, while `unanswered` were under way. */
  onCut(unanswered: readonly Entry[], stuckBytes: number): void {
    const entry = unanswered.find(({ headers, payload }) => {
      const size = headers.length + payload.length;
      return size >= LARGE_BYTES && stuckBytes > 0 && Math.abs(stuckBytes - size) <= SLACK_BYTES;
    });
    if (!entry) return;
    const { offset, last = offset } = entry;
    if (last > offset) return void (this.splitUpTo = last);
    this.#cuts = offset === this.#offset ? this.#cuts + 1 : 1;
    this.#offset = offset;
  }

  /** Why `entry` is not to be tried again, if so. */
  objection({ offset }: Entry): string | undefined {
    if (offset !== this.#offset || this.#cuts < MAX_CUTS) return undefined;
    return `the link was cut ${MAX_CUTS} times, as it takes longer to upload than the pings allow. ` +
      "Raise ping_interval or ping_max at the hub, or send smaller messages";
  }
}
