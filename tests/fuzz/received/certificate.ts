// The names in a certificate, beside a slow reader that takes only what DER marks off.
import { certificateNames } from "../../../src/io/transport/certificate_names.ts";
import { assertSame } from "../same.ts";
import { mutate } from "../mutate.ts";
import { bytesOf, cursor, need, unlessRefused } from "./reading.ts";

const COMMON_NAME = "\x55\x04\x03", UNIT = "\x55\x04\x0b", ALT_NAMES = "\x55\x1d\x11";
const WORDS = ["\x80", "\x81", "\x82\x01x", "\x30", "\x1f", "\0", "\xef\xbb\xbf", "\xfe\xff"];

export function der(tag, ...parts) {
  const body = parts.join(""), { length } = body;
  return String.fromCharCode(tag, ...length < 128 ? [length] : [0x82, length >> 8, length & 255]) +
    body;
}

const attribute = (id, value) => der(0x31, der(0x30, der(6, id), value));

/** Only as much of one as decides where its names are. */
export function certificate(commonName, alternatives) {
  const issuer = der(0x30, attribute(COMMON_NAME, der(12, "issuer")));
  const subject = der(0x30, attribute(UNIT, der(12, "unit")), attribute(COMMON_NAME, commonName));
  const extension = der(0x30, der(6, ALT_NAMES), der(1, "\xff"), der(4, der(0x30, alternatives)));
  const fields = [der(0xa0, der(2, "\x02")), der(2, "\x01"), der(0x30), issuer, der(0x30), subject];
  return der(0x30, der(0x30, ...fields, der(0x30), der(0xa3, der(0x30, extension))), der(0x30));
}

const ALTERNATIVES = [
  der(0x82, "edge.example") + der(0x87, "\x7f\0\0\x01"),
  der(0x81, "a@example") + der(0xa0, der(6, "\x2a"), der(0xa0, der(0x82, "hidden"))),
  // The same with no lengths, as BER allows.
  der(0x82, "a") + "\xa0\x80\x06\x01\x2a\xa0\x80\x82\x06hidden\0\0\0\0",
  der(0x86, "spiffe://a/b") + der(0x87, `\x20\x01${"\0".repeat(13)}\x01`),
];

/** The elements up to the first that DER does not allow, or that does not fit. */
function inside({ body = "" } = {}) {
  const { take, bigEndian, left } = cursor(body), parts = [];
  unlessRefused(() => {
    while (left() > 0) {
      const tag = bigEndian(1), size = bigEndian(1);
      need(tag % 32 !== 31 && size !== 128);
      parts.push({ tag, body: take(size < 128 ? size : bigEndian(size - 128)) });
    }
  });
  return parts;
}

function nameOf({ tag, body }) {
  const bytes = bytesOf(body);
  if (tag === 0x1e) return new TextDecoder("utf-16be", { ignoreBOM: true }).decode(bytes);
  if (tag !== 0x87) return bytes.toString();
  return body.length === 16
    ? ipv6(bytes.toString("hex").match(/..../g).join(":"))
    : bytes.join(".");
}

const ipv6 = (address) => new URL(`http://[${address}]`).hostname.slice(1, -1);

function namesOf(input) {
  const fields = inside(inside(inside({ body: input })[0])[0]), names = [];
  const valuesIn = (list, id) =>
    inside(list).map(inside).filter((parts) => parts[0]?.body === id).map((parts) => parts.at(-1));
  for (const list of fields.filter(({ tag }) => tag === 0xa3).flatMap(inside)) {
    for (const name of valuesIn(list, ALT_NAMES).flatMap(inside).flatMap(inside)) {
      if ([0x81, 0x82, 0x86, 0x87].includes(name.tag)) names.push(name);
    }
  }
  for (const set of inside(fields[fields[0]?.tag === 0xa0 ? 5 : 4])) {
    names.push(...valuesIn(set, COMMON_NAME));
  }
  return names.map(nameOf);
}

export const certificateTarget = {
  generate(random) {
    const [tag, name] = random.pick([[12, "edge-1"], [0x1e, "\0e\0d\0g\0e"]]);
    const alternatives = random.pick(ALTERNATIVES),
      changed = (text) => mutate(random, text, WORDS).slice(0, 60_000);
    if (random.oneIn(2)) return changed(certificate(der(tag, name), alternatives));
    return random.oneIn(3)
      ? certificate(der(tag, changed(name)), alternatives)
      : certificate(der(tag, name), changed(alternatives));
  },
  check(input) {
    const names = certificateNames(bytesOf(input));
    assertSame(names, namesOf(input));
    return names.length > 0 ? "accepted" : "refused";
  },
};
