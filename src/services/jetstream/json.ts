// Requests as nats-server reads them: a field with a zero value is the same as none.
import * as v from "valibot";
import { utf8Decoder } from "../../core/message/text.ts";
import { invalidJson } from "./errors.ts";

/** How Go writes a time that is not set. */
export const NO_TIME = "0001-01-01T00:00:00Z";
export const NANOS_PER_MS = 1e6;
/** The largest double that Go's clients can read back as a 64-bit number. */
export const MAX_INTEGER: number = 2 ** 63 - 2048;
const MAX_DEPTH = 8;

const whole = v.pipe(
  v.number("give a number"),
  v.integer("give a whole number"),
  v.transform((value) => Math.min(value, MAX_INTEGER)),
);

export const text = v.optional(v.string("give a string"));
export const texts = v.optional(v.array(v.string("give strings"), "give a list"));
export const integer = v.optional(whole);
export const integers = v.optional(v.array(whole, "give a list"));
export const unsigned = v.optional(v.pipe(whole, v.minValue(0, "it must not be negative")));
export const flag = v.optional(v.boolean("give true or false"));
export const metadata = v.optional(
  v.record(v.string(), v.string("give strings"), "give an object"),
);
export const time = v.optional(v.pipe(
  v.string("give a time"),
  v.check(
    (value) => /^\d{4}-.*(Z|[+-]\d\d:\d\d)$/.test(value) && !isNaN(Date.parse(value)),
    "give a time with its zone",
  ),
));

export function oneOf<const Options extends readonly [string, ...string[]]>(
  options: Options,
): v.OptionalSchema<v.PicklistSchema<Options, string>, Options[0]> {
  return v.optional(v.picklist(options, `give one of ${options.join(", ")}`), options[0]);
}

/** A field that it does not know is refused by name. */
export function object<const Entries extends v.ObjectEntries>(
  entries: Entries,
): v.StrictObjectSchema<Entries, v.ErrorMessage<v.StrictObjectIssue>> {
  return v.strictObject(
    entries,
    ({ expected }) => expected === "never" ? "this server does not support it" : "give an object",
  );
}

/** An empty body is an empty object. Throws an `ApiError`. */
export function readJson<Schema extends v.GenericSchema>(
  schema: Schema,
  body: Uint8Array,
): v.InferOutput<Schema> {
  let json: unknown;
  try {
    json = JSON.parse(utf8Decoder.decode(body).trim() || "{}");
  } catch {
    throw invalidJson("the request is no JSON");
  }
  const result = v.safeParse(schema, withoutZeros(json, 0) ?? {}, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw invalidJson(`${v.getDotPath(issue)?.slice(0, 128) ?? "the request"}: ${issue.message}`);
}

function withoutZeros(value: unknown, depth: number): unknown {
  if (!value || value === NO_TIME) return undefined;
  if (typeof value !== "object" || depth > MAX_DEPTH) return value;
  if (Array.isArray(value)) {
    const items = value.map((item) =>
      item instanceof Object ? withoutZeros(item, depth + 1) ?? {} : item
    );
    return items.length > 0 ? items : undefined;
  }
  const entries = Object.entries(value)
    .map((
      [key, item],
    ) => [key, key === "metadata" ? item ?? undefined : withoutZeros(item, depth + 1)])
    .filter(([, item]) => item !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function formatTime(ms: number): string {
  return new Date(ms).toISOString().replace(/\.?0*Z$/, "Z");
}

/** Whether two values would be written as the same JSON, but for the order of fields and zeros. */
export function isSame(first: unknown, second: unknown): boolean {
  const sorted = (_: string, value: unknown): unknown =>
    value instanceof Object && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a < b ? -1 : 1))
      : value;
  const [a, b] = [first, second].map((each) => JSON.stringify(withoutZeros(each, 0), sorted));
  return a === b;
}
