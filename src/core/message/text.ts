import { Buffer } from "node:buffer";

/**
 * Wire bytes held one to a character. Subjects need not be valid UTF-8, and decoding them as such
 * would make different ones equal. The brand keeps this apart from ordinary text.
 */
export type WireText = string & { readonly wireText: unique symbol };

export const NO_TEXT = "" as WireText;

export const utf8Encoder: TextEncoder = new TextEncoder();
export const utf8Decoder: TextDecoder = new TextDecoder();

export function toWire(text: string): WireText {
  return Buffer.from(text).toString("latin1") as WireText;
}

export function fromWire(text: WireText): string {
  return Buffer.from(text, "latin1").toString();
}

export function readWire(bytes: Uint8Array, start: number, end: number): WireText {
  return Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start)
    .toString("latin1") as WireText;
}

/** `trim` would also take 0xa0, which is the last byte of "à". */
export function trimWire(text: string): WireText {
  return (/[^\t-\r ](?:.*[^\t-\r ])?/s.exec(text)?.[0] ?? "") as WireText;
}

const ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Escapes what could end a line, steer a terminal or reverse the text around it. */
export function printable(text: string): string {
  return text.replace(
    // The controls are spelled as gaps, since \p{Cc} would bring Unicode's tables into memory.
    /[^ -~\xa0-\u2027\u202f-\u2065\u206a-\uffff]/g,
    (char) => ESCAPES[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
