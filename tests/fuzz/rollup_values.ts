// A rollup's reading of bodies, beside the rules in docs/reference/rollups.md, followed slowly.
import { composeMessage } from "../../src/core/message/message_view.ts";
import { Reader } from "../../src/services/rollup/reader.ts";
import { bytesOf } from "../core/message/batch/envelopes.ts";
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
  "-nan",
  "7\0\0",
];
const TIMES = [
  "2024-02-29T23:59:60.25+05:30",
  "2026-12-31 00:00:00z",
  "1970-01-01T01:00:00-00:01",
  "1767258000.123",
  "99999999999",
  "1767258000123456",
  "1767258000123456789",
  "20260105T110030,5+0100",
  "2025-10-26 02:30",
  "2026-03-29T02:30:00",
  "2026-01-05 11:00:30 UTC",
];
const WORDS = [
  ...'0123456789.-+eE \t\0,":TZ',
  "0x",
  "Infinity",
  "null",
  "\xc2\xa0",
  "[",
  "{}",
  "24",
];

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

const ZONE = "Europe/Oslo", UNJUDGED = Symbol();

function timeOf(value) {
  const unix = typeof value === "boolean" ? NaN : numberOf(value);
  if (unix < 0) return NaN;
  if (unix >= 0) return unix * (unix < 1e11 ? 1e3 : unix < 1e14 ? 1 : unix < 1e17 ? 1e-3 : 1e-6);
  const form =
    /^([12]\d{3})[-/]?(\d\d)[-/]?(\d\d)[T ](\d\d):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?(.*)$/i;
  const [, year, month, day, hour, minute, second = "0", rest] =
    typeof value === "string" && form.exec(value.trim()) || [];
  if (!year || second.slice(0, 2) > "60") return NaN;
  const zone =
    /^ ?(?:Z|UTC|GMT|(?:UTC|GMT)?([+-]\d\d(?::?\d\d)?)(?: [A-Z]{3,5})?)(?:\[[\w/+-]+\])?$/i
      .exec(rest);
  if (rest && !zone) return NaN;
  const ms = Math.min(1000 * second.replace(",", "."), 59_999.999);
  const endsDay = hour + minute === "2400" && ms === 0;
  try {
    return Temporal.PlainDateTime.from(`${year}-${month}-${day}T${endsDay ? "00" : hour}:${minute}`)
      .add({ days: +endsDay }).toZonedDateTime(zone ? zone[1] ?? "UTC" : ZONE).epochMilliseconds +
      ms;
  } catch {
    return NaN;
  }
}

/** Token by token, with quotes put round each value that has none. */
function parseJson(text) {
  const tokens = text.match(/"(?:[^"\\]|\\[^])*"?|[{}[\],:]|[^\s"{}[\],:]+/g) ?? [];
  const mended = tokens.map((token, i) => {
    if (token === ":" && /^[,}]$/.test(tokens[i + 1])) return ':""';
    const isValue = /^[:,[]$/.test(tokens[i - 1]) && /^[,}\]]$/.test(tokens[i + 1]);
    const isBare = !/^["{}[\],:]|^(true|false|null)$/.test(token);
    return isValue && isBare ? JSON.stringify(token) : token;
  });
  // Blanks that JSON does not know are an error of their own, which this would hide.
  if (/[^\S \t\r\n]/.test(text)) return UNJUDGED;
  try {
    return JSON.parse(mended.join(" "));
  } catch { /* No field can then be read. */ }
}

let reported = 0;
const tally = { refuse: (_kind, count) => reported += count, warn() {}, elapsed: 0 };
const bare = new Reader({}, tally);
const json = new Reader({ fields: ["temp", "env.rh"], timeField: "ts", timeZone: ZONE }, tally);
const decoder = new TextDecoder();

function checkReader(reader, bytes, expected, absent = 0) {
  reported = 0;
  const count = reader.read(composeMessage("meter", bytes));
  assertStrictEquals(count, expected.filter((value) => !Number.isNaN(value)).length);
  assertStrictEquals(reported, expected.length - absent - count, "A value was left out in silence");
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
    const bytes = bytesOf(input), text = decoder.decode(bytes).replace(/[\0\t-\r ]+$/, "");
    const bareCount = checkReader(bare, bytes, [bareNumberOf(text)]), body = parseJson(text);
    if (body === UNJUDGED) {
      json.read(composeMessage("meter", bytes));
      return "refused";
    }
    const time = timeOf(body?.ts), values = [body?.temp, body?.env?.rh];
    const fields = values.map((value) => Number.isNaN(time) ? NaN : numberOf(value));
    const isObject = typeof body === "object" && body !== null;
    const absent = isObject ? values.filter((value) => value === undefined).length : 0;
    const count = checkReader(json, bytes, fields, absent);
    if (count > 0) {
      assert(Math.abs(json.time - time) < 0.05 + time / 1e15, `Read ${json.time}, not ${time}`);
    }
    return bareCount === 1 || count === 2 ? "accepted" : "refused";
  },
};
