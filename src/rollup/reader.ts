import { describe } from "../protocol/errors.ts";
import type { MessageView } from "../protocol/message_view.ts";
import { utf8Decoder } from "../protocol/text.ts";
import { fieldCount, type Rule } from "./rule.ts";
import type { Tally } from "./tally.ts";
import { readBare, readPlainDecimal, toNumber, toTime, valueAt } from "./values.ts";

/** Takes a rule's numbers out of messages, and reports those that are missing or no numbers. */
export class Reader {
  /** From the last message, one for each field. NaN stands for one that could not be read. */
  readonly values: Float64Array;
  /** From the last message, if the rule has a `timeField`. */
  time = NaN;

  readonly #rule: Rule;
  readonly #tally: Tally;
  /** Without `fields` there is one empty path, which leads to the whole of a decoder's result. */
  readonly #paths: string[][];
  readonly #timePath: string[] | undefined;

  constructor(rule: Rule, tally: Tally) {
    this.values = new Float64Array(fieldCount(rule));
    this.#rule = rule;
    this.#tally = tally;
    this.#paths = rule.fields?.map((field) => field.split(".")) ?? [[]];
    this.#timePath = rule.timeField?.split(".");
  }

  /** Gives the number of values that it could read. */
  read(message: MessageView): number {
    const { decode, fields } = this.#rule;
    if (decode) return this.#readDecoded(message, decode);
    if (message.payloadStart === message.payloadEnd) {
      return this.#fail(message, "the body is empty");
    }
    return fields ? this.#readJson(message) : this.#readBare(message);
  }

  #readBare(message: MessageView): number {
    let value = readPlainDecimal(message.bytes, message.payloadStart, message.payloadEnd);
    if (Number.isNaN(value)) value = readBare(utf8Decoder.decode(message.payload()));
    this.values[0] = value;
    if (!Number.isNaN(value)) return 1;
    const isObject = message.bytes[message.payloadStart] === "{".charCodeAt(0);
    return this.#fail(
      message,
      isObject ? "the body is not a number; for JSON, set fields" : "the body is not a number",
    );
  }

  #readJson(message: MessageView): number {
    let body: unknown;
    try {
      body = JSON.parse(utf8Decoder.decode(message.payload()));
    } catch {
      return this.#fail(message, "the body is not valid JSON");
    }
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
    if (this.#timePath) {
      const time = valueAt(body, this.#timePath);
      this.time = toTime(time);
      if (Number.isNaN(this.time)) {
        const cause = time === undefined
          ? "the time is missing"
          : "the time is not RFC 3339 with an offset, Unix seconds or Unix milliseconds";
        return this.#fail(message, cause, this.#rule.timeField);
      }
    }
    let count = 0;
    for (let i = 0; i < this.#paths.length; i++) {
      const value = valueAt(body, this.#paths[i]);
      this.values[i] = toNumber(value);
      if (!Number.isNaN(this.values[i])) count++;
      else {
        const cause = value === undefined ? "the value is missing" : "the value is not a number";
        this.#tally.refuse("unreadable", 1, message, cause, this.#rule.fields?.[i]);
      }
    }
    return count;
  }

  #fail(message: MessageView, cause: string, field?: string): 0 {
    this.#tally.refuse("unreadable", this.values.length, message, cause, field);
    return 0;
  }
}
