import type { Run } from "../../../core/message/message_list.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Tap } from "../../../core/registry/route.ts";
import { OUTPUT_PREFIX } from "../../rollup/rule.ts";
import { meanOf } from "./payload.ts";

const KEPT_WINDOWS = 120, MAX_NAME_BYTES = 768;
/** Two numbers for each window, in an array with room to grow, and the name. */
const SERIES_BYTES = 24 * KEPT_WINDOWS + MAX_NAME_BYTES;
/** A series that has been gone for this long gives its place to a new one. */
const GONE_MS = 7 * 86_400_000;

/** The newest means of the rollups, which keep no closed window themselves. */
export class Summaries implements Tap {
  readonly filters = [`${OUTPUT_PREFIX}>` as WireText];

  readonly #maxSeries: number;
  /** Times and means by turns. The series that was heard longest ago comes first. */
  readonly #series = new Map<WireText, number[]>();

  constructor(maxBytes: number) {
    this.#maxSeries = Math.ceil(maxBytes / SERIES_BYTES);
  }

  select(subject: WireText): object | undefined {
    return subject.startsWith(OUTPUT_PREFIX) ? this : undefined;
  }

  deliver({ messages, from, to }: Run): boolean {
    for (let i = from; i < to; i++) {
      const message = messages.at(i), subject = message.subject();
      const point = subject.length <= MAX_NAME_BYTES && meanOf(message.payload());
      if (point) this.#keep(subject, ...point);
    }
    return false;
  }

  of(subject: WireText): [time: number, mean: number][] {
    const all = this.#series.get(subject) ?? [];
    return Array.from({ length: all.length / 2 }, (_, i) => [all[2 * i], all[2 * i + 1]]);
  }

  #keep(subject: WireText, time: number, mean: number): void {
    const series = this.#series, points = series.get(subject) ?? [];
    if (!series.delete(subject) && series.size >= this.#maxSeries) {
      const [[stalest, old]] = series;
      if (time - old.at(-2)! < GONE_MS) return;
      series.delete(stalest);
    }
    if (points.push(time, mean) > 2 * KEPT_WINDOWS) points.splice(0, 2);
    series.set(subject, points);
  }
}
