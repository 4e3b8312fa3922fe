import { RelayError } from "./errors.ts";
import { printable, utf8Decoder, utf8Encoder } from "./text.ts";

/** Headers to send. Names keep their case, and an array repeats its name. */
export type HeaderValues = Readonly<Record<string, string | readonly string[]>>;

const VALID_NAME = /^[!-9;-~]+$/;

const BLOCK = Symbol();

/** Stands for a block that is already encoded, and need not be UTF-8. */
export function verbatim(block: Uint8Array): HeaderValues {
  return { [BLOCK]: block };
}

/** Throws rather than let a caller's text end a header early. */
export function encodeHeaders(headers: HeaderValues & { [BLOCK]?: Uint8Array }): Uint8Array {
  if (headers[BLOCK]) return headers[BLOCK];
  let text = "NATS/1.0\r\n";
  for (const [name, values] of Object.entries(headers)) {
    if (!VALID_NAME.test(name)) {
      throw invalid(name, "use printable ASCII with no space or colon in its name");
    }
    for (const value of Array.isArray(values) ? values : [values]) {
      if (typeof value !== "string") throw invalid(name, "its value must be a string");
      if (/[\r\n]/.test(value)) throw invalid(name, "remove the line break from its value");
      text += `${name}: ${value}\r\n`;
    }
  }
  return utf8Encoder.encode(`${text}\r\n`);
}

function invalid(name: string, remedy: string): RelayError {
  return new RelayError("invalid_header", `Invalid header "${printable(name)}": ${remedy}`);
}

/** The headers of a received message. Names are case-sensitive, as in every NATS client. */
export interface MessageHeaders extends Iterable<[name: string, value: string]> {
  /** The status code that a server put in the first line, such as 503, or 0. */
  readonly status: number;
  /** The first value of a header. */
  get(name: string): string | undefined;
  /** Every value of a header, in order. */
  getAll(name: string): string[];
}

/** Reads a header block. Lines that are no `name: value` are passed over, as anyone may send them. */
export function decodeHeaders(block: Uint8Array): MessageHeaders {
  return new HeaderList(utf8Decoder.decode(block).split("\r\n"));
}

class HeaderList implements MessageHeaders {
  readonly status: number;
  readonly #entries: [string, string][] = [];

  constructor([first, ...lines]: string[]) {
    this.status = Number(/^NATS\/1\.0 +(\d{3})/.exec(first)?.[1] ?? 0);
    for (const line of lines) {
      const colon = line.indexOf(":");
      if (colon > 0) this.#entries.push([line.slice(0, colon), line.slice(colon + 1).trim()]);
    }
  }

  get(name: string): string | undefined {
    return this.#entries.find((entry) => entry[0] === name)?.[1];
  }

  getAll(name: string): string[] {
    return this.#entries.filter((entry) => entry[0] === name).map((entry) => entry[1]);
  }

  [Symbol.iterator](): Iterator<[string, string]> {
    return this.#entries.values();
  }
}
