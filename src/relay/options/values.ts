// The kinds of value that options share. Each message completes "Option x: …".
import * as v from "valibot";
import { isValidFilter } from "../../core/message/subject.ts";
import { meantKey } from "../../core/spelling.ts";

/** A number of bytes, or text such as `"64KiB"`, `"1GiB"` or `"5MB"`. */
export type Size = number | string;

/** A number of milliseconds, or text such as `"500ms"`, `"10m"` or `"7d"`. */
export type Duration = number | string;

const SIZE_UNITS = { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, tb: 1e12 };
const BINARY_UNITS = { kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, tib: 2 ** 40 };
const DURATION_UNITS = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };

/** The longest delay that a timer can hold. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Any value may arrive as text, since that is all that `${NAME}` can give. */
const NUMBER_TEXT = /^\s*\+?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?\s*$/;
const FLAG_TEXT = /^\s*(?:true|True|TRUE|false|False|FALSE)\s*$/;

function quantity(
  worthOf: (unit: string) => number | undefined,
  hint: string,
  [min, max]: [number, number],
  unit: string,
): v.GenericSchema<number | string, number> {
  const parse = (value: number | string): number => {
    if (typeof value === "number" || NUMBER_TEXT.test(value)) return Number(value);
    const [, digits, name = ""] = /^\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*$/i.exec(value) ?? [];
    return Math.round(Number(digits) * (worthOf(name) ?? NaN));
  };
  return v.pipe(
    v.union([v.number(), v.string()], hint),
    v.transform(parse),
    v.check((value: number) => Number.isInteger(value), hint),
    v.minValue(min, `it must be at least ${min} ${unit}`),
    v.maxValue(max, `it must be at most ${max} ${unit}`),
  );
}

export function size(min: number = 1, max: number = 2 ** 53): v.GenericSchema<Size, number> {
  const units = new Map(Object.entries({ ...SIZE_UNITS, ...BINARY_UNITS }));
  const hint = 'give a number of bytes, or a size such as "64MiB"';
  return quantity((unit) => units.get(unit.toLowerCase()), hint, [min, max], "bytes");
}

export function duration(
  min: number = 1,
  max: number = MAX_TIMER_MS,
): v.GenericSchema<Duration, number> {
  const hint = 'give a number of milliseconds, or a duration such as "30s", "10m" or "2h"';
  // Case counts here: a maxAge of "1M", meant as a month, must not drop data after a minute.
  const units = new Map(Object.entries(DURATION_UNITS));
  return quantity((unit) => units.get(unit), hint, [min, max], "ms");
}

export function count(
  min: number,
  max: number = 2 ** 31 - 1,
): v.GenericSchema<number | string, number> {
  const hint = `give a whole number from ${min} to ${max}`;
  const number = v.pipe(v.number(), v.integer(hint), v.minValue(min, hint), v.maxValue(max, hint));
  const written = v.pipe(v.string(), v.regex(NUMBER_TEXT, hint), v.transform(Number), number);
  return v.union([number, written], hint);
}

export const port: v.GenericSchema<number | string, number> = count(0, 65535);

/** Its `hint` is for an option that has another form too. */
export function flagOr(hint: string): v.GenericSchema<boolean | string, boolean> {
  const isTrue = (value: string): boolean => value.trim().toLowerCase() === "true";
  const written = v.pipe(v.string(), v.regex(FLAG_TEXT, hint), v.transform(isTrue));
  return v.union([v.boolean(), written], hint);
}

export const flag: v.GenericSchema<boolean | string, boolean> = flagOr("give true or false");

export const text: v.GenericSchema<string> = v.pipe(
  v.string("give a string"),
  v.nonEmpty("it must not be empty"),
);

const MAX_PATH_LENGTH = 128;

/** Names a field of a JSON body. */
export const fieldPath: v.GenericSchema<string> = v.pipe(
  text,
  v.maxLength(MAX_PATH_LENGTH, `it must be at most ${MAX_PATH_LENGTH} characters`),
  v.check((path) => !path.split(".").includes(""), 'give a path such as "env.temp"'),
);

const AMOUNT_HINT = "give a number that is 0 or more, such as 0.5";
const measure = v.pipe(
  v.number(),
  v.minValue(0, AMOUNT_HINT),
  v.check((value: number) => Number.isFinite(value), AMOUNT_HINT),
);

export const amount: v.GenericSchema<number | string, number> = v.union(
  [measure, v.pipe(v.string(), v.regex(NUMBER_TEXT, AMOUNT_HINT), v.transform(Number), measure)],
  AMOUNT_HINT,
);

export const filter: v.GenericSchema<string> = v.pipe(
  text,
  v.check(isValidFilter, 'give a subject such as "sensor.>", with no blank and no empty token'),
);

export const filters: v.GenericSchema<string[]> = v.array(
  filter,
  'give a list of subjects, such as ["sensor.>"]',
);

/** For an option with two forms. Unlike a union, a choice by kind keeps the errors inside each. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

const NOT_A_LIST = v.custom(() => false, "give an object in { }, not a list");

/** An object that refuses an unknown key, and names a right one if that is near. */
export function section<const Entries extends v.ObjectEntries>(
  entries: Entries,
): v.LazySchema<v.StrictObjectSchema<Entries, v.ErrorMessage<v.StrictObjectIssue>>> {
  const object = v.strictObject(entries, (issue) => {
    if (issue.expected === "Object") return "give an object";
    if (issue.expected !== "never") return "it is required";
    const meant = meantKey(String(issue.input), Object.keys(entries));
    const remedy = meant ? `Did you mean "${meant}"?` : "See docs/reference/configuration.md";
    return `it is unknown. ${remedy}`;
  });
  // valibot takes [] for an empty object, and `"publish": []` would then allow everything.
  return v.lazy((input) => Array.isArray(input) ? NOT_A_LIST as never : object);
}
