import type { LogContext } from "./context.ts";
import { LOG_FULL, LONG_SUBJECT, MAX_SUBJECT_BYTES, TOO_LARGE, UNAVAILABLE } from "./types.ts";

const REASONS: Record<number, string> = {
  [LOG_FULL]: "it is full; raise its maxBytes",
  [TOO_LARGE]: "a message is larger than its maxBytes",
  [UNAVAILABLE]: "it is closing, or its disk is too far behind",
  [LONG_SUBJECT]: `a subject is over ${MAX_SUBJECT_BYTES} bytes`,
};

/** Counts what a log turns away. The first of a run is logged at once, and the rest as sums. */
export class Refusals {
  readonly #log: LogContext;
  /** Messages refused since that was last logged, and why the last one was. */
  #unreported = 0;
  #refusal = 0;

  constructor(log: LogContext) {
    this.#log = log;
  }

  add(refusal: number, count: number): void {
    const first = this.#refusal !== refusal;
    if (first) this.report();
    this.#refusal = refusal;
    this.#unreported += count;
    this.#log.counters.refused += count;
    if (first) this.report();
  }

  report(): void {
    const messages = this.#unreported, reason = REASONS[this.#refusal];
    if (messages > 0) this.#log.report("warn", "A log refused messages", { messages, reason });
    else this.#refusal = 0;
    this.#unreported = 0;
  }
}
