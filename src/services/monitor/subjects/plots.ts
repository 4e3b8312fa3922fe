// Gathers the numbers of one subject, from its messages or from its rollups.
import { matches } from "../../../core/message/subject.ts";
import { toWire, type WireText } from "../../../core/message/text.ts";
import type { LogStorage } from "../../../log/log.ts";
import { Serial } from "../../../log/serial.ts";
import { OUTPUT_PREFIX, type Rule } from "../../rollup/rule.ts";
import { MAX_FIELDS, MAX_POINTS, meanOf, type Reading, readingOf } from "./payload.ts";
import { readStored, type Stored } from "./stored.ts";
import type { Summaries } from "./summaries.ts";
import type { Watch } from "./watches.ts";

const MESSAGES = "messages";

/** Where a relay keeps a subject's past. */
export interface Archives {
  /** The logs and streams that store `subject`. */
  logsOf(subject: WireText): LogStorage[];
  readonly rollups: readonly Pick<Rule, "subjects" | "windows" | "fields">[];
}

interface Plots {
  /** What can be plotted: the messages, and each window of the subject's rollup. */
  sources: { key: string; label: string }[];
  source: string;
  note: string;
  lines: { title: string; points: [time: number, value: number][] }[];
}

export class Plotter {
  readonly #archives: Archives;
  readonly #summaries: Summaries | undefined;
  /** One log is searched at a time, which bounds the memory that it takes. */
  readonly #turns = new Serial();

  constructor(archives: Archives, summaries: Summaries | undefined) {
    this.#archives = archives;
    this.#summaries = summaries;
  }

  /** The subject's own messages, as a log had them when the watch began. */
  stored(subject: WireText, watch: Watch): Promise<Stored> {
    return this.#search(watch, MESSAGES, [subject], (_, time, bytes) => {
      return readingOf(time, { bytes, size: bytes.length });
    });
  }

  /** With no `wanted` source, it takes the log, or else the finest rollup that has anything. */
  async plots(subject: WireText, watch: Watch, wanted: string | undefined): Promise<Plots> {
    const rule = this.#archives.rollups
      .find(({ subjects }) => subjects.some((filter) => matches(toWire(filter), subject)));
    const windows = rule?.windows.map(({ name }) => name) ?? [];
    const sources = [
      { key: MESSAGES, label: "Messages" },
      ...windows.map((key) => ({ key, label: `${key} means` })),
    ];
    const { readings } = await this.stored(subject, watch);
    const tried = wanted === undefined && readings.length === 0
      ? windows
      : windows.filter((name) => name === wanted);
    for (const source of tried) {
      const lines = await this.#means(subject, watch, source, rule!.fields);
      if (lines.length === 0 && source !== wanted) continue;
      const note = lines.length > 0 ? "From its rollups" : "No such window has closed yet";
      return { sources, source, note, lines };
    }
    const end = readings.at(-1)?.time ?? 0;
    const lines = linesOf([...readings, ...watch.readings().filter(({ time }) => time > end)]);
    const note = readings.length > 0
      ? `From the log "${this.#logOf(subject)?.name}", and live`
      : lines.length > 0
      ? "Since it was chosen, as no log has its numbers"
      : "No numbers yet";
    return { sources, source: MESSAGES, note, lines };
  }

  async #means(
    subject: WireText,
    watch: Watch,
    window: string,
    fields: readonly string[] | undefined,
  ): Promise<Plots["lines"]> {
    const stem = `${OUTPUT_PREFIX}${window}.${subject}` as WireText;
    const titles = new Map<WireText, string>(
      fields?.slice(0, MAX_FIELDS).map((
        field,
      ) => [stem + toWire(`.${field}`) as WireText, field]) ??
        [[stem, "Value"]],
    );
    const readingAt = (name: WireText, [time, mean]: [number, number]): Reading => (
      { time, fields: new Map([[titles.get(name)!, mean]]) }
    );
    const { readings } = await this.#search(watch, window, [...titles.keys()], (name, _, bytes) => {
      const point = meanOf(bytes);
      return point && readingAt(name, point);
    });
    const recent = [...titles.keys()]
      .flatMap((name) => this.#summaries?.of(name).map((point) => readingAt(name, point)) ?? []);
    // Both may have the same window.
    return linesOf([...readings, ...recent])
      .map(({ title, points }) => ({ title, points: [...new Map(points)] }));
  }

  #search(
    watch: Watch,
    key: string,
    subjects: WireText[],
    read: Parameters<typeof readStored>[2],
  ): Promise<Stored> {
    return watch.stored.getOrInsertComputed(key, () => {
      const log = subjects.map((subject) => this.#logOf(subject)).find(Boolean);
      if (!log) return Promise.resolve({ readings: [] });
      return this.#turns.run(() => readStored(log, subjects, read));
    });
  }

  /** Of several, the one that holds most. A compacted or a forwarded one may hold next to nothing. */
  #logOf(subject: WireText): LogStorage | undefined {
    return this.#archives.logsOf(subject).sort((a, b) =>
      b.stats().messages - a.stats().messages
    )[0];
  }
}

/** One line for each of the fields that were seen last. */
function linesOf(readings: Reading[]): Plots["lines"] {
  const sorted = readings.toSorted((a, b) => a.time - b.time);
  const titles = new Set(sorted.toReversed().flatMap(({ fields }) => [...fields.keys()]));
  return [...titles].slice(0, MAX_FIELDS).sort().map((title) => ({
    title,
    points: sorted.filter(({ fields }) => fields.has(title)).slice(-MAX_POINTS)
      .map(({ time, fields }) => [time, fields.get(title)!]),
  }));
}
