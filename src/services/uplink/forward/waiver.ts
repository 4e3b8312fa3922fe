import { RelayError } from "../../../core/message/errors.ts";
import type { Creditor, PurgeRange } from "../../../log/purge.ts";
import type { Backlog, ForwardedLog } from "./backlog.ts";
import type { ChangeFilter } from "./changes/change_filter.ts";
import type { Checkpoint } from "./checkpoint.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Purged } from "./purged.ts";

interface WaiverParts {
  readonly log: ForwardedLog;
  readonly backlog: Backlog;
  readonly changes: ChangeFilter | undefined;
  readonly checkpoint: Checkpoint;
  readonly purged: Purged;
}

/** Refuses a purge of what the hub has not confirmed, or with `force` takes it off the backlog. */
export class Waiver implements Creditor {
  readonly #forwarder: Forwarder;
  readonly #parts: WaiverParts;

  constructor(forwarder: Forwarder, parts: WaiverParts) {
    this.#forwarder = forwarder;
    this.#parts = parts;
  }

  async waive(
    range: PurgeRange,
    force: boolean,
    remove: (owed: number) => Promise<void>,
  ): Promise<void> {
    const { backlog, checkpoint, changes, purged } = this.#parts, { closing } = this.#forwarder;
    closing.throwIfAborted();
    if (!force || range.before <= checkpoint.confirmed + 1) {
      const owed = await backlog.count(checkpoint.confirmed, range, closing);
      if (owed > 0) throw this.#refusal(owed);
      // A start would otherwise work the baselines out from messages that are gone.
      await changes?.save();
      return await remove(0);
    }
    // Otherwise the chunk in hand would still be sent, and the count be wrong.
    await this.#forwarder.interrupt(async () => {
      const { confirmed } = checkpoint, owed = await backlog.count(confirmed, range, closing);
      await checkpoint.settle();
      // The hub may have some of these, which would be newer than their baselines.
      await (owed > 0 ? changes?.reset() : changes?.save());
      if (owed > 0 && range.filter) await purged.add(range.filter, confirmed, range.before);
      await remove(owed);
    });
  }

  #refusal(owed: number): RelayError {
    const { log, checkpoint: { confirmed } } = this.#parts;
    const rest = confirmed >= log.firstOffset
      ? `purge only before offset ${confirmed + 1}`
      : "wait";
    return new RelayError(
      "invalid_options",
      `Nothing was purged: the hub has not confirmed ${owed} of those messages. ` +
        `Use force to give them up, or ${rest}`,
    );
  }
}
