// Reads the DER itself: in the text that node:crypto gives, one name could be made to look like two.

const VERSION = 0xa0, EXTENSIONS = 0xa3, BMP_STRING = 0x1e;
const EMAIL = 0x81, DNS = 0x82, URI = 0x86, IP = 0x87;
/** Object identifiers, as the hexadecimal of their DER. */
const COMMON_NAME = "550403", ALT_NAMES = "551d11";
const LONG_TAG = 0x1f, NO_LENGTH = 0x80;

interface Element {
  readonly tag: number;
  readonly body: Uint8Array;
}

/** The alternative names of a certificate that TLS has verified, and then its common names. */
export function certificateNames(der: Uint8Array): string[] {
  const fields = partsOf(partsOf(partsOf({ body: der })[0])[0]);
  const subject = fields[fields[0]?.tag === VERSION ? 5 : 4];
  const extensions = fields.filter(({ tag }) => tag === EXTENSIONS).flatMap(partsOf);
  const alternatives = valuesOf(extensions, ALT_NAMES).flatMap(partsOf).flatMap(partsOf)
    .filter(({ tag }) => [EMAIL, DNS, URI, IP].includes(tag));
  return [...alternatives, ...valuesOf(partsOf(subject), COMMON_NAME)].map(textOf);
}

/** In lists of entries that begin with an identifier, the last parts of those that have `id`. */
function valuesOf(lists: Element[], id: string): Element[] {
  return lists.flatMap(partsOf).map(partsOf).filter(([first]) => first?.body.toHex() === id)
    .map((parts) => parts.at(-1)!);
}

/** It stops at what is not DER. TLS lets some of that pass, and its inside could look like a name. */
function partsOf(whole: Pick<Element, "body"> | undefined): Element[] {
  const body = whole?.body ?? new Uint8Array(), parts: Element[] = [];
  for (let at = 0; at + 2 <= body.length;) {
    const tag = body[at++];
    let length = body[at++];
    if ((tag & LONG_TAG) === LONG_TAG || length === NO_LENGTH) break;
    if (length > 0x80) {
      const digits = body.subarray(at, at += length - 0x80);
      length = digits.reduce((sum, digit) => 256 * sum + digit, 0);
    }
    if (at + length > body.length) break;
    parts.push({ tag, body: body.subarray(at, at += length) });
  }
  return parts;
}

function textOf({ tag, body }: Element): string {
  // To drop a byte order mark would make one name of two.
  const encoding = tag === BMP_STRING ? "utf-16be" : "utf-8";
  if (tag !== IP) return new TextDecoder(encoding, { ignoreBOM: true }).decode(body);
  if (body.length !== 16) return body.join(".");
  // A URL writes an IPv6 address in its shortest form.
  return new URL(`http://[${body.toHex().match(/..../g)!.join(":")}]`).hostname.slice(1, -1);
}
