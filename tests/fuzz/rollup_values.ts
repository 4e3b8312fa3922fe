// A rollup's reading of bodies, beside the rules in docs/rollups.md worked out the slow way.
import { composeMessage } from "../../src/protocol/message_view.ts";
import { Reader } from "../../src/rollup/reader.ts";
import { bytesOf } from "../batch/envelopes.ts";
import { assert, assertStrictEquals } from "../support/assert.ts";
import { mutate } from "./mutate.ts";

const NUMBERS = [
  "21.5",
  "-0.001",
  " 7\r\n",
  '"+2.15E1"',
  "123456789.012345",
  "1e290",
  "true",
  ".5",
];
const TIMES = [
  "2024-02-29T23:59:60.25+05:30",
  "2026-12-31 00:00:00z",
  "1970-01-01T01:00:00-00:01",
  "1767258000.123",
  "99999999999",
];
const WORDS = [...'0123456789.-+eE \t":TZ', "0x", "Infinity", "null", "\xc2\xa0", "[", "{}", "24"];

function numberOf(value) {
  if (typeof value === "string") value = /^\s*[\d.e+-]+\s*$/i.test(value) ? Number(value) : NaN;
  if (typeof value === "boolean") value = Number(value);
  return typeof value === "number" && Math.abs(value) <= 1e290 ? value : NaN;
}

function bareNumberOf(body) {
  const text = body.trim();
  if (text === "true" || text === "false") return Number(text === "true");
  return numberOf(/^"([^]*)"$/.exec(text)?.[1] ?? text);
}

function timeOf(value) {
  const unix = typeof value === "boolean" ? NaN : numberOf(value);
  if (!Number.isNaN(unix)) return unix < 1e11 ? 1000 * unix : unix;
  const form = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:(\d\d(?:\.\d+)?)(Z|[+-]\d\d:\d\d)$/i;
  const [, seconds, zone] = typeof value === "string" && form.exec(value) || [];
  if (!seconds || seconds.slice(0, 2) > "60") return NaN;
  try {
    const minute = Temporal.Instant.from(value.slice(0, 16) + zone).epochMilliseconds;
    return minute + Math.min(1000 * seconds, 59_999.999);
  } catch {
    return NaN;
  }
}

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch { /* Every field is then missing. */ }
}

let reported = 0;
const tally = { refuse: (_kind, count) => reported += count };
const bare = new Reader({}, tally);
const json = new Reader({ fields: ["temp", "env.rh"], timeField: "ts" }, tally);
const decoder = new TextDecoder();

function checkReader(reader, bytes, expected) {
  reported = 0;
  const count = reader.read(composeMessage("meter", bytes));
  assertStrictEquals(count, expected.filter((value) => !Number.isNaN(value)).length);
  assertStrictEquals(reported, expected.length - count, "A value was left out in silence");
  if (count > 0) expected.forEach((value, i) => assertStrictEquals(reader.values[i], value));
  return count;
}

export const rollupValuesTarget = {
  generate(random) {
    const changed = (list) => mutate(random, random.pick(list), WORDS);
    const body = (ts, temp) => `{"ts":${ts},"temp":${temp},"env":{"rh":"40"}}`;
    return random.pick([
      () => changed(NUMBERS),
      () => body(`"${changed(TIMES)}"`, 1),
      () => body(1767258000, changed(NUMBERS)),
      () => changed([body(1767258000123, 21.5)]),
    ])();
  },
  check(input) {
    const bytes = bytesOf(input), text = decoder.decode(bytes);
    const body = parseJson(text), time = timeOf(body?.ts);
    const fields = [body?.temp, body?.env?.rh].map((value) => time >= 0 ? numberOf(value) : NaN);
    const bareCount = checkReader(bare, bytes, [bareNumberOf(text)]);
    const count = checkReader(json, bytes, fields);
    if (count > 0) assert(Math.abs(json.time - time) < 0.05, `Read ${json.time}, not ${time}`);
    return bareCount === 1 || count === 2 ? "accepted" : "refused";
  },
};
