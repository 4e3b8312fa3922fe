import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { toWire, type WireText } from "../../core/message/text.ts";
import { OUTPUT_PREFIX, type Shape } from "./rule.ts";

/** A closed window of one series. Spelling it costs far more than this, and so can be put off. */
export interface Summary {
  readonly format: SummaryFormat;
  readonly source: WireText;
  readonly field: number;
  readonly end: number;
  readonly count: number;
  readonly sum: number;
  readonly min: number;
  readonly max: number;
  readonly last: number;
  readonly partial: boolean;
}

/** Where summaries go. */
export interface SummarySink {
  send(summary: Summary): void;
  /** Set while some are waiting. It resolves once those sent so far are published. */
  readonly backlog?: Promise<void>;
}

/** Spells the summaries of one tier. */
export class SummaryFormat {
  readonly lengthMs: number;

  readonly #prefix: string;
  readonly #suffixes: readonly string[];
  /** Series close the same window one after another, so its dates are spelled once. */
  #end = NaN;
  #bounds = "";

  constructor({ windows, fields }: Shape, tier: number) {
    this.lengthMs = windows[tier].ms;
    this.#prefix = `${OUTPUT_PREFIX}${windows[tier].name}.`;
    this.#suffixes = fields?.map((field) => toWire(`.${field}`)) ?? [""];
  }

  compose({ source, field, end, count, sum, min, max, last, partial }: Summary): MessageView {
    if (end !== this.#end) {
      this.#end = end;
      this.#bounds = `"start":"${rfc3339(end - this.lengthMs)}","end":"${rfc3339(end)}"`;
    }
    return composeMessage(
      this.#prefix + source + this.#suffixes[field] as WireText,
      `{${this.#bounds},"count":${count},"sum":${sum},"min":${min},"max":${max},` +
        `"mean":${sum / count},"last":${last}${partial ? ',"partial":true' : ""}}`,
    );
  }
}

function rfc3339(time: number): string {
  return new Date(time).toISOString();
}
