import { parseDeviceJson } from "../../../../core/message/body/device_json.ts";
import { FieldPath } from "../../../../core/message/body/field_path.ts";
import {
  readBare,
  readPlainDecimal,
  toNumber,
  unpaddedEnd,
} from "../../../../core/message/body/numbers.ts";
import { readWire, utf8Decoder, utf8Encoder } from "../../../../core/message/text.ts";

/** Longer bytes are kept as a digest. That is longer than this, so the two cannot be confused. */
const MAX_KEPT_BYTES = 32;
/** In doubles, 0.3 - 0.1 is a little less than 0.2. */
const TOLERANCE = 2 * Number.EPSILON;

export interface ChangeSettings {
  readonly field?: string;
  readonly by?: number;
  /** In milliseconds. */
  readonly atLeastEvery?: number;
}

/** What is compared of a message, and its arrival in milliseconds since 1970. */
export interface Reading {
  readonly value: number | string;
  readonly time: number;
}

/** Says what counts as a change. */
export class ChangeRule {
  readonly #settings: ChangeSettings;
  readonly #path: FieldPath | undefined;

  constructor(settings: ChangeSettings) {
    this.#settings = settings;
    this.#path = settings.field === undefined ? undefined : new FieldPath(settings.field);
  }

  /** Undefined if it is unreadable. */
  read(payload: Uint8Array, time: number): Reading | undefined {
    const value = this.#path ? this.#readField(payload, this.#path) : this.#readWhole(payload);
    return Number.isNaN(value) ? undefined : { value, time };
  }

  isNews({ value, time }: Reading, last: Reading): boolean {
    const { by = 0, atLeastEvery = Infinity } = this.#settings;
    // A clock that was set back must not keep a subject silent until it has caught up.
    if (Math.abs(time - last.time) >= atLeastEvery) return true;
    if (value === last.value) return false;
    if (typeof value === "string" || typeof last.value === "string") return true;
    const slack = TOLERANCE * Math.max(Math.abs(value), Math.abs(last.value), by);
    return Math.abs(value - last.value) >= by - slack;
  }

  #readWhole(payload: Uint8Array): number | string {
    if (this.#settings.by === undefined) return fingerprint(payload);
    const value = readPlainDecimal(payload, 0, unpaddedEnd(payload, 0, payload.length));
    return Number.isNaN(value) ? readBare(textOf(payload)) : value;
  }

  #readField(payload: Uint8Array, path: FieldPath): number | string {
    const value = path.valueIn(parseDeviceJson(textOf(payload)));
    if (this.#settings.by !== undefined) return toNumber(value);
    if (value === undefined) return NaN;
    try {
      return fingerprint(utf8Encoder.encode(JSON.stringify(value, refuseRounded)));
    } catch {
      return NaN;
    }
  }
}

/** Parsing has rounded such a number, so two that differ could look the same. */
function refuseRounded(_key: string, value: unknown): unknown {
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    throw new RangeError("The number is too large to compare");
  }
  return value;
}

function textOf(payload: Uint8Array): string {
  return utf8Decoder.decode(payload.subarray(0, unpaddedEnd(payload, 0, payload.length)));
}

function fingerprint(bytes: Uint8Array): string {
  if (bytes.length <= MAX_KEPT_BYTES) return readWire(bytes, 0, bytes.length);
  return process.getBuiltinModule("node:crypto").hash("sha256", bytes, "base64");
}
