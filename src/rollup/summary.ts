import { composeMessage, type MessageView } from "../protocol/message_view.ts";
import { toWire, type WireText } from "../protocol/text.ts";
import { COUNT, LAST, MAX, MIN, SUM } from "./cascade.ts";
import { OUTPUT_PREFIX, type Shape } from "./rule.ts";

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

  subject(source: WireText, field: number): WireText {
    return this.#prefix + source + this.#suffixes[field] as WireText;
  }

  compose(
    subject: WireText,
    data: Float64Array,
    cell: number,
    end: number,
    partial: boolean,
  ): MessageView {
    if (end !== this.#end) {
      this.#end = end;
      this.#bounds = `"start":"${rfc3339(end - this.lengthMs)}","end":"${rfc3339(end)}"`;
    }
    const count = data[cell + COUNT], sum = data[cell + SUM];
    return composeMessage(
      subject,
      `{${this.#bounds},"count":${count},"sum":${sum},"min":${data[cell + MIN]},` +
        `"max":${data[cell + MAX]},"mean":${sum / count},"last":${data[cell + LAST]}` +
        (partial ? ',"partial":true}' : "}"),
    );
  }
}

function rfc3339(time: number): string {
  return new Date(time).toISOString();
}
