import type { Logger } from "../../core/logger.ts";
import { describe } from "../../core/message/errors.ts";
import { pause, settlesWithin } from "../../core/time/waiting.ts";
import { Backoff, gentleBackoff } from "../../io/transport/backoff.ts";
import type { Fleet } from "./fleet.ts";

/** How old the answers may be while somebody looks at them. */
const LOOK_MS = 30_000;
/** A look waits this long for new answers, and then takes those that there are. */
const LOOK_WAIT_MS = 2500;
const MAX_RETRY_MS = 5000;

/** Decides when the sites are asked, since each time costs bytes on every link. */
export class Schedule {
  /** Why the list may be out of date. */
  problem: string | undefined = "The sites have not been asked yet";
  /** When the sites were last asked, since the epoch. */
  askedAt: number | undefined;

  readonly #intervalMs: number;
  readonly #logger: Logger;
  #wake = new AbortController();
  #round = Promise.withResolvers<void>();
  #answeredAt = -Infinity;
  #isConnected = true;
  /** Counts the breaks of the connection. */
  #breaks = 0;

  constructor(intervalMs: number, logger: Logger) {
    this.#intervalMs = intervalMs;
    this.#logger = logger;
  }

  /** Resolves when the next attempt to ask has ended, well or not. */
  get nextRound(): Promise<void> {
    return this.#round.promise;
  }

  /** Somebody is about to see the list. */
  async look(): Promise<void> {
    if (this.problem || performance.now() - this.#answeredAt < LOOK_MS) return;
    this.#wake.abort();
    await settlesWithin(this.nextRound, LOOK_WAIT_MS);
  }

  onConnection(isConnected: boolean): void {
    this.#isConnected = isConnected;
    if (isConnected) return this.#wake.abort();
    this.#breaks++;
    this.#report("The hub cannot be reached");
  }

  async run(fleet: Fleet, signal: AbortSignal): Promise<void> {
    const backoff = gentleBackoff(MAX_RETRY_MS);
    // A round that fails after its question has cost every site bytes, so it must become rare.
    const costlyBackoff = new Backoff(Math.min(1000, this.#intervalMs), this.#intervalMs);
    let settledBreaks = 0;
    while (!signal.aborted) {
      const breaks = this.#breaks, { questions } = fleet;
      if (this.#isConnected) await this.#ask(fleet, signal);
      this.#round.resolve();
      this.#round = Promise.withResolvers();
      let waitMs = this.#intervalMs;
      if (this.problem) {
        const wasCostly = fleet.questions > questions && breaks === this.#breaks;
        waitMs = (wasCostly ? costlyBackoff : backoff).nextMs();
      } else {
        backoff.reset();
        costlyBackoff.reset();
        // What sites announce while a cluster is still forming may not reach us.
        if (breaks > settledBreaks) waitMs = Math.min(waitMs, LOOK_MS);
        settledBreaks = breaks;
      }
      const wake = this.#wake = new AbortController();
      await pause(waitMs, AbortSignal.any([signal, wake.signal]));
    }
  }

  async #ask(fleet: Fleet, signal: AbortSignal): Promise<void> {
    const breaks = this.#breaks, askedAt = Date.now();
    try {
      await fleet.ask(signal);
    } catch (error) {
      if (!signal.aborted && this.#isConnected) this.#report(describe(error));
      return;
    }
    if (breaks !== this.#breaks) return;
    if (this.problem && this.askedAt) this.#logger.info("The list of sites is up to date again");
    this.problem = undefined;
    this.askedAt = askedAt;
    this.#answeredAt = performance.now();
  }

  #report(problem: string): void {
    if (problem !== this.problem) {
      this.#logger.warn("Cannot ask the sites; trying again", { cause: problem });
    }
    this.problem = problem;
  }
}
