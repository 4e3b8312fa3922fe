// The cost of a reading: cascaded, beside feeding every tier from the raw readings.
import { MessageList, Run } from "../../src/core/message/message_list.ts";
import type { MessageView } from "../../src/core/message/message_view.ts";
import { INTERNAL } from "../../src/core/registry/origin.ts";
import { systemClock } from "../../src/io/storage/clock.ts";
import type { RollupOptions } from "../../src/relay/options/rollups.ts";
import { Cascade, type Row } from "../../src/services/rollup/cascade.ts";
import { RollupEngine } from "../../src/services/rollup/engine.ts";
import { formatFigure, median, printRow } from "../support/report.ts";
import { logger, readingOf, rulesFor, SCALE, THREE_TIERS, valueOf } from "./setup.ts";

const SERIES = 1000, ROUNDS = 15, PASSES = Math.ceil(300 * SCALE);
const SIX_TIERS = [...THREE_TIERS, "12h", "1d", "7d"];

/** Takes one reading for each series. */
type Pass = () => void;

const bare = Array.from({ length: SERIES }, (_, i) => readingOf(i, valueOf(i)));
const json = bare.map((_, i) => readingOf(i, `{"ts":${Date.now()},"temp":${valueOf(i)}}`));

/** All that a rollup does: the clock, the parse, the search for the series and the update. */
function whole(windows: string[], messages: MessageView[], more?: Partial<RollupOptions>): Pass {
  const rules = rulesFor(windows, more),
    runs = messages.map((each) => new Run(MessageList.of(each), 0));
  const engine = new RollupEngine(rules, { send(): void {} }, logger, systemClock);
  return () => {
    for (let i = 0; i < SERIES; i++) engine.deliver(runs[i], rules[0], INTERNAL);
  };
}

/** The update alone, with a reading a second, so that windows close. Each group is fed raw. */
function update(groups: string[][]): Pass {
  const cascades = groups.map((windows) => new Cascade(rulesFor(windows)[0], () => {}));
  const rows = cascades.map((cascade) => {
    const data = new Float64Array(SERIES * cascade.rowLength);
    return bare.map((_, id): Row => {
      const row = { data, at: id * cascade.rowLength, id };
      cascade.reset(row);
      return row;
    });
  });
  const values = Float64Array.of(21.5);
  let time = Date.now();
  return () => {
    time += 1000;
    for (let i = 0; i < SERIES; i++) {
      for (let group = 0; group < cascades.length; group++) {
        cascades[group].add(rows[group][i], time, values);
      }
    }
  };
}

/** Nanoseconds for each reading. The cases take turns, so that a drift hits them all alike. */
function measure(passes: Pass[]): number[] {
  const rounds = Array.from({ length: ROUNDS }, () =>
    passes.map((pass) => {
      const start = performance.now();
      for (let i = 0; i < PASSES; i++) pass();
      return 1e6 * (performance.now() - start) / (PASSES * SERIES);
    }));
  return passes.map((_, i) => median(rounds.map((round) => round[i])));
}

const tiers = [1, 3, 6].map((count) => SIX_TIERS.slice(0, count));
const total = measure(tiers.map((windows) => whole(windows, bare)));
const cascaded = measure(tiers.map((windows) => update([windows])));
const fedRaw = measure(tiers.map((windows) => update(windows.map((window) => [window]))));
const [jsonNs] = measure([whole(THREE_TIERS, json, { fields: ["temp"], timeField: "ts" })]);

printRow("ns for each reading", "whole rollup", "its update", "if fed raw");
tiers.forEach(({ length }, i) => {
  const figures = [total[i], cascaded[i], fedRaw[i]].map(formatFigure);
  printRow(length === 1 ? "1 tier" : `${length} tiers`, ...figures);
});
printRow("", "measured", "target");
printRow("Cost of 3 tiers over 1", (total[1] / total[0]).toFixed(2), "at most 1.10");
printRow("Bare numbers a second, 3 tiers", formatFigure(1e9 / total[1]), "2,000,000");
printRow("JSON readings a second, 3 tiers", formatFigure(1e9 / jsonNs));
