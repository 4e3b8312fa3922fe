import { composeMessage, type MessageView } from "../../src/core/message/message_view.ts";
import { toWire } from "../../src/core/message/text.ts";
import { createLogger } from "../../src/relay/logger.ts";
import { checkOptions } from "../../src/relay/options/options.ts";
import type { RollupOptions } from "../../src/relay/options/rollups.ts";
import type { Rule } from "../../src/services/rollup/rule.ts";

/** Multiplies the size of the run. */
export const SCALE = Number(Deno.args[0] ?? 1);
export const THREE_TIERS = ["10m", "2h", "6h"];

export const logger = createLogger(checkOptions({}).logging);

export function rulesFor(windows: string[], more: Partial<RollupOptions> = {}): Rule[] {
  return checkOptions({ rollups: [{ subjects: ["sensor.>"], windows, ...more }] }).rollups!;
}

export const subjectOf = (series: number): string => `sensor.${series}.temp`;
export const valueOf = (index: number): string => (15 + index * 7919 % 1000 / 100).toFixed(2);

export function readingOf(series: number, body: string): MessageView {
  return composeMessage(toWire(subjectOf(series)), body);
}
