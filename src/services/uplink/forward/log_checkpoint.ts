import type { Logger } from "../../../core/logger.ts";
import { describe } from "../../../core/message/errors.ts";
import type { ForwardedLog } from "./backlog.ts";
import { Checkpoint } from "./checkpoint.ts";

export const NOTE = "forward";

/**
 * The checkpoint that is kept beside a log. Forwarding goes on when it cannot be read or saved: it
 * is what frees a full disk, and the worst that can follow is a repeat.
 */
export async function loadCheckpoint(log: ForwardedLog, logger: Logger): Promise<Checkpoint> {
  const complain = (message: string) => (error: unknown): undefined => {
    logger.error(message, { log: log.name, cause: describe(error) });
  };
  const saved = await log.loadNote(NOTE)
    .catch(complain("The forwarding checkpoint is lost, so the hub may get some messages twice"));
  const checkpoint = new Checkpoint(
    saved,
    (next) => log.saveNote(NOTE, next),
    complain("Cannot save the forwarding checkpoint, so a crash may cause repeats"),
  );
  if (checkpoint.confirmed > log.lastOffset) {
    logger.error("The log has lost its end, which the hub had confirmed", {
      log: log.name,
      first: log.lastOffset + 1,
      last: checkpoint.confirmed,
    });
    checkpoint.confirmed = log.lastOffset;
  }
  // The log frees only what is done with, and knows of more than a lagging checkpoint does.
  checkpoint.confirmed = Math.max(checkpoint.confirmed, log.firstOffset - 1);
  checkpoint.endAt(log.lastOffset);
  return checkpoint;
}
