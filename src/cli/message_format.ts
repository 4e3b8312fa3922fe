// A message as one line of output. Nothing in a message can end that line or steer a terminal.
import { Buffer, isUtf8 } from "node:buffer";
import type { Message } from "../../mod.ts";
import { printable } from "../protocol/text.ts";

type Printed = Pick<Message, "subject" | "headers" | "data"> & { reply?: string };

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Text with its control characters escaped, or hexadecimal if it is not text. */
export function readablePayload(data: Uint8Array): string {
  if (isUtf8(data)) return printable(bufferOf(data).toString());
  return `<${data.length} bytes: ${bufferOf(data).toString("hex")}>`;
}

export function readableLine({ subject, reply, headers, data }: Message): string {
  const extras = [...headers ?? []].map(([name, value]) => ` [${name}: ${value}]`).join("");
  const address = subject + (reply === undefined ? "" : ` (reply to ${reply})`) + extras;
  return `${printable(address)}  ${readablePayload(data)}\n`;
}

/** A payload that is not UTF-8 goes in `base64` in place of `data`, so that no byte is lost. */
export function jsonLine({ subject, reply, headers, data }: Printed, leading?: object): string {
  const record = {
    ...leading,
    subject,
    reply,
    headers: headers &&
      Object.fromEntries([...Map.groupBy(headers, ([name]) => name)].map(
        ([name, entries]) => [name, entries.map(([, value]) => value)],
      )),
    ...isUtf8(data)
      ? { data: bufferOf(data).toString() }
      : { base64: bufferOf(data).toString("base64") },
  };
  // JSON leaves some controls as they are. Their escapes mean the same to a JSON parser.
  return `${printable(JSON.stringify(record))}\n`;
}
