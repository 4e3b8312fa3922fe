import { parseDeviceJson } from "../../core/message/body/device_json.ts";
import { FieldPath } from "../../core/message/body/field_path.ts";
import {
  readBare,
  readPlainDecimal,
  toNumber,
  unpaddedEnd,
} from "../../core/message/body/numbers.ts";
import { describe } from "../../core/message/errors.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { utf8Decoder } from "../../core/message/text.ts";
import { TimeZone } from "../../core/time/time_zone.ts";
import { fieldCount, type Rule } from "./rule.ts";
import type { Tally } from "./tally.ts";
import { UnseenFields } from "./unseen_fields.ts";
import { toTime } from "./values.ts";

const NOT_A_TIME = "the time is neither a Unix time nor like 2026-01-05T11:00:30+01:00, " +
  "with the year first and the zone as an offset, UTC or left out";

/** Takes a rule's numbers out of messages, and reports those that cannot be read. */
export class Reader {
  /** From the last message, one for each field. NaN stands for one that is absent or unreadable. */
  readonly values: Float64Array;
  /** From the last message, if the rule has a `timeField`. */
  time = NaN;

  readonly #rule: Rule;
  readonly #tally: Tally;
  /** Without `fields` there is one, which leads to the whole of a decoder's result. */
  readonly #paths: FieldPath[];
  readonly #timePath: FieldPath | undefined;
  readonly #zone: TimeZone;
  readonly #unseen: UnseenFields | undefined;

  constructor(rule: Rule, tally: Tally) {
    const { fields, timeField, timeZone } = rule;
    this.values = new Float64Array(fieldCount(rule));
    this.#rule = rule;
    this.#tally = tally;
    this.#paths = fields?.map((field) => new FieldPath(field)) ?? [new FieldPath()];
    this.#timePath = timeField === undefined ? undefined : new FieldPath(timeField);
    this.#zone = new TimeZone(timeZone);
    this.#unseen = fields && new UnseenFields(fields, tally);
  }

  /** If `time` was a local time that comes twice, how much later its second turn is. Otherwise 0. */
  get repeatsAfterMs(): number {
    return this.#zone.repeatsAfterMs;
  }

  /** Gives the number of values that it could read. */
  read(message: MessageView): number {
    const { decode, fields } = this.#rule;
    if (decode) return this.#readDecoded(message, decode);
    const { bytes, payloadStart, payloadEnd } = message;
    if (payloadStart === payloadEnd) return this.#fail(message, "the body is empty");
    const end = unpaddedEnd(bytes, payloadStart, payloadEnd);
    return fields ? this.#readJson(message, end) : this.#readBare(message, end);
  }

  #readBare(message: MessageView, end: number): number {
    const { bytes, payloadStart } = message;
    let value = readPlainDecimal(bytes, payloadStart, end);
    if (Number.isNaN(value)) value = readBare(textOf(message, end));
    this.values[0] = value;
    if (!Number.isNaN(value)) return 1;
    const isObject = bytes[payloadStart] === "{".charCodeAt(0);
    return this.#fail(
      message,
      isObject ? "the body is not a number; for JSON, set fields" : "the body is not a number",
    );
  }

  #readJson(message: MessageView, end: number): number {
    const body = parseDeviceJson(textOf(message, end));
    if (body === undefined) return this.#fail(message, "the body is not valid JSON");
    return this.#readFields(message, body);
  }

  #readDecoded(message: MessageView, decode: (bytes: Uint8Array) => unknown): number {
    // The result's getters are the user's code too.
    try {
      const body = decode(message.payload());
      if (!(body instanceof Promise)) return this.#readFields(message, body);
      body.catch(() => {});
      return this.#fail(message, "the decoder returned a promise; make it synchronous");
    } catch (error) {
      return this.#fail(message, `the decoder failed: ${describe(error)}`);
    }
  }

  #readFields(message: MessageView, body: unknown): number {
    const unseen = this.#unseen;
    if (unseen && (typeof body !== "object" || body === null)) {
      return this.#fail(message, "the body is not an object, so its fields are missing");
    }
    let count = 0;
    for (let i = 0; i < this.#paths.length; i++) {
      const value = this.#paths[i].valueIn(body);
      this.values[i] = toNumber(value);
      if (unseen && value === undefined) {
        unseen.miss(i, message, body as object);
        continue;
      }
      unseen?.see(i);
      if (!Number.isNaN(this.values[i])) count++;
      else {
        const cause = value === undefined ? "the value is missing" : "the value is not a number";
        this.#tally.refuse("unreadable", 1, message, cause, this.#rule.fields?.[i]);
      }
    }
    // A message with no reading in it needs no time.
    if (count === 0 || !this.#timePath) return count;
    const time = this.#timePath.valueIn(body);
    this.#zone.repeatsAfterMs = 0;
    this.time = toTime(time, this.#zone);
    if (!Number.isNaN(this.time)) return count;
    const cause = time === undefined ? "the time is missing" : NOT_A_TIME;
    this.#tally.refuse("unreadable", count, message, cause, this.#rule.timeField);
    return 0;
  }

  #fail(message: MessageView, cause: string): 0 {
    this.#tally.refuse("unreadable", this.values.length, message, cause);
    return 0;
  }
}

function textOf({ bytes, payloadStart }: MessageView, end: number): string {
  return utf8Decoder.decode(bytes.subarray(payloadStart, end));
}
