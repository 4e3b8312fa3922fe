import type { LogFields, Logger } from "../../core/logger.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { fromWire } from "../../core/message/text.ts";
import type { Timeline } from "./timeline.ts";

/** Why a reading was left out. Each is a counter. */
type Refusal = "unreadable" | "late" | "future" | "overflow";

const MESSAGES: Record<Refusal, string> = {
  unreadable: "A rollup could not read a message",
  late: "A rollup left out a late reading",
  future: "A rollup left out a reading from the future",
  overflow: "A rollup has no room for another series",
};

/** The logger has a limit too, but by then a subject string would have been built. */
const LINES_PER_PERIOD = 20, PERIOD_MS = 10_000;

/** Counts what happens to readings, and reports those that are left out. */
export class Tally {
  readonly counts = {
    readings: 0,
    summaries: 0,
    partialSummaries: 0,
    unreadable: 0,
    late: 0,
    future: 0,
    overflow: 0,
    freed: 0,
    saveFailures: 0,
  };

  readonly #logger: Logger;
  readonly #time: Timeline;
  readonly #periods = new Map<Refusal, { endsAt: number; lines: number }>();

  constructor(logger: Logger, time: Timeline) {
    this.#logger = logger;
    this.#time = time;
  }

  /** Milliseconds on the clock that never jumps. */
  get elapsed(): number {
    return this.#time.elapsed;
  }

  refuse(kind: Refusal, count: number, message: MessageView, cause: string, field?: string): void {
    const total = this.counts[kind] += count, { elapsed } = this.#time;
    let period = this.#periods.get(kind);
    if (!period || elapsed >= period.endsAt) {
      this.#periods.set(kind, period = { endsAt: elapsed + PERIOD_MS, lines: 0 });
    }
    if (++period.lines > LINES_PER_PERIOD) return;
    this.warn(MESSAGES[kind], message, { field, cause, total });
  }

  warn(text: string, message: MessageView, fields: LogFields): void {
    this.#logger.warn(text, { subject: fromWire(message.subject()), ...fields });
  }
}
