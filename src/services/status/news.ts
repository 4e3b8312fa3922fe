import type { Status } from "./format.ts";

const BURST = 5, REFILL_MS = 600_000;
/** Counts and spans, such as "1,200" and "2h 5m". */
const FIGURES = /\d[\d,.]*[dhms]?( \d+[hms])?/g;

/** Decides which changes of health are worth the bytes of a metered link. */
export class News {
  /** When each allowance is whole again. Errors have their own, which no warning can use up. */
  readonly #wholeAt = { errors: 0, others: 0 };
  #told = { isError: false, gist: "" };

  /** The hub has been sent `status`. */
  told(status: Status): void {
    this.#told = { isError: status.health === "error", gist: gistOf(status) };
  }

  /** Whether to send `status` now. `elapsedMs` never goes back. */
  admits(status: Status, elapsedMs: number): boolean {
    if (gistOf(status) === this.#told.gist) return false;
    const kind = (status.health === "error") !== this.#told.isError ? "errors" : "others";
    const wholeAt = Math.max(this.#wholeAt[kind], elapsedMs) + REFILL_MS;
    if (wholeAt - elapsedMs > BURST * REFILL_MS) return false;
    this.#wholeAt[kind] = wholeAt;
    return true;
  }
}

function gistOf({ problems }: Status): string {
  return problems.map(({ level, text }) => level + text.replace(FIGURES, "")).join("\n");
}
