import { Buffer } from "node:buffer";
import type { Codec } from "../core/message/batch/format.ts";
import { describe, RelayError } from "../core/message/errors.ts";
import type { HeaderValues, MessageHeaders } from "../core/message/headers.ts";
import type { MessageView } from "../core/message/message_view.ts";
import { fromWire, printable, utf8Decoder } from "../core/message/text.ts";
import { warnOfUnknown } from "./call_options.ts";
import { keepAddress, readHeaders } from "./not_utf8.ts";
import type { ReconnectingSender } from "./reconnecting_sender.ts";
import type { Decoder, Message, Payload, PublishOptions } from "./types.ts";

/** How many of a decoded value's own fields are searched for borrowed bytes. */
const CHECKED_FIELDS = 16;

/** A message that owns all it holds. Its headers are parsed only when asked for. */
export class ReceivedMessage<T> implements Message<T> {
  readonly subject: string;
  readonly data: T;
  readonly reply: string | undefined;
  readonly codec: Codec | undefined;
  readonly #sender: ReconnectingSender;
  #headers: Uint8Array | MessageHeaders | undefined;

  constructor(
    sender: ReconnectingSender,
    view: MessageView,
    subject: string,
    data: T,
    codec?: Codec,
  ) {
    this.subject = subject;
    this.data = data;
    this.reply = view.hasReply ? readText(view.bytes, view.replyStart, view.replyEnd) : undefined;
    this.codec = codec;
    this.#sender = sender;
    if (view.headerSize > 0) this.#headers = view.bytes.slice(view.headerStart, view.payloadStart);
    keepAddress(this, view);
  }

  get headers(): MessageHeaders | undefined {
    if (this.#headers instanceof Uint8Array) this.#headers = readHeaders(this.#headers);
    return this.#headers;
  }

  text(this: Message): string {
    return utf8Decoder.decode(this.data);
  }

  json<J>(this: Message): J {
    try {
      return JSON.parse(this.text());
    } catch (cause) {
      throw cannotDecode(this.subject, cause);
    }
  }

  respond(data: Payload = "", options?: PublishOptions): void {
    if (this.reply === undefined) {
      const message = `The message on "${printable(this.subject)}" wants no answer. ` +
        "Check message.reply first, or send it with request";
      throw new RelayError("no_reply_subject", message);
    }
    warnOfUnknown("respond", options);
    this.#sender.publish(this.reply, data, options);
  }
}

function readText(bytes: Uint8Array, start: number, end: number): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start).toString();
}

/** A copy of the payload, or what `decode` makes of it in place. It throws only RelayErrors. */
export function readData<T>(view: MessageView, decode: Decoder<T> | undefined): T {
  if (!decode) return view.bytes.slice(view.payloadStart, view.payloadEnd) as T;
  let data: T;
  try {
    data = decode(view.payload());
    if (typeof data !== "object" || data === null || !borrows(data, view.bytes)) return data;
  } catch (cause) {
    throw cannotDecode(fromWire(view.subject()), cause);
  }
  const subject = printable(fromWire(view.subject()));
  throw new RelayError(
    "borrowed_bytes",
    `The decoder for "${subject}" returned a view of the read buffer, ` +
      "which the next read overwrites. Copy what you keep, with bytes.slice()",
  );
}

/** Whether `data`, or one of its first fields, is a view of the memory under `source`. */
export function borrows(data: object, source: Uint8Array): boolean {
  if (ArrayBuffer.isView(data)) return data.buffer === source.buffer;
  if (data instanceof ArrayBuffer) return data === source.buffer;
  if (Array.isArray(data)) {
    for (let i = 0; i < data.length && i < CHECKED_FIELDS; i++) {
      if (isViewOf(data[i], source)) return true;
    }
    return false;
  }
  let checked = 0;
  for (const key in data) {
    if (isViewOf((data as Record<string, unknown>)[key], source)) return true;
    if (++checked === CHECKED_FIELDS) break;
  }
  return false;
}

function isViewOf(value: unknown, source: Uint8Array): boolean {
  return ArrayBuffer.isView(value) && value.buffer === source.buffer;
}

function cannotDecode(subject: string, cause: unknown): RelayError {
  const why = printable(describe(cause));
  const message = `Cannot decode a message on "${printable(subject)}": ${why}`;
  return new RelayError("decode_failed", message, { cause });
}

/** Received headers in the form in which they are published. */
export function headerValues(headers: MessageHeaders): HeaderValues {
  const groups = [...Map.groupBy(headers, ([name]) => name)];
  return Object.fromEntries(groups.map(([name, all]) => [name, all.map(([, value]) => value)]));
}
