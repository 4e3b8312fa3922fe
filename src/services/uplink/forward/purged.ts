import * as v from "valibot";
import type { Logger } from "../../../core/logger.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { matches } from "../../../core/message/subject.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { LogStorage } from "../../../log/log.ts";

const NOTE = "purged";
const VERSION = 1;
/** Each is tried on every message of the backlog that it covers. */
export const MAX_PURGES = 64;

const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const savedSchema = v.object({
  version: v.literal(VERSION),
  purges: v.array(v.object({ filter: v.string(), after: whole, before: whole })),
});

type Purge = v.InferOutput<typeof savedSchema>["purges"][number];
type Notes = Pick<LogStorage, "name" | "lastOffset" | "loadNote" | "saveNote">;

/** The subjects that were purged from a backlog. Their records stay, and are passed over unsent. */
export class Purged {
  /** No message from this offset on is purged. */
  end = 0;
  readonly #log: Notes;
  #purges: readonly Purge[] = [];

  private constructor(log: Notes) {
    this.#log = log;
  }

  static async load(log: Notes, logger: Logger): Promise<Purged> {
    const complain = (message: string) => (error: unknown): undefined => {
      logger.error(message, { log: log.name, cause: describe(error) });
    };
    const purged = new Purged(log), end = log.lastOffset + 1;
    const saved = await log.loadNote(NOTE)
      .catch(complain("The list of purged subjects is lost, so the hub may get their messages"));
    if (saved === undefined) return purged;
    if (!v.is(savedSchema, saved)) {
      throw new RelayError(
        "storage_failed",
        `The purged subjects are not of version ${VERSION}. Use the release that wrote them`,
      );
    }
    // A log that has lost its end gives those offsets to new messages.
    const purges = saved.purges.map((each) => ({ ...each, before: Math.min(each.before, end) }));
    purged.#use(purges);
    if (saved.purges.some(({ before }) => before > end)) {
      await purged.#save(purges).catch(complain("Cannot save the list of purged subjects"));
    }
    return purged;
  }

  has(offset: number, subject: WireText): boolean {
    return offset < this.end &&
      this.#purges.some(({ filter, after, before }) =>
        offset > after && offset < before && matches(filter, subject)
      );
  }

  /** Nothing up to `confirmed` may be read for forwarding again, not even after a crash. */
  async add(filter: WireText, confirmed: number, before: number): Promise<void> {
    const ahead = this.#purges.filter((each) => each.before > confirmed + 1);
    if (ahead.length >= MAX_PURGES) {
      throw new RelayError(
        "buffer_full",
        `Nothing was purged: the backlog already has ${MAX_PURGES} purges of subjects. Wait until ` +
          "it is forwarded, or purge it without a subject",
      );
    }
    await this.#save([...ahead, { filter, after: confirmed, before }]);
  }

  async #save(purges: readonly Purge[]): Promise<void> {
    await this.#log.saveNote(NOTE, { version: VERSION, purges });
    this.#use(purges);
  }

  #use(purges: readonly Purge[]): void {
    this.#purges = purges;
    this.end = Math.max(0, ...purges.map(({ before }) => before));
  }
}
