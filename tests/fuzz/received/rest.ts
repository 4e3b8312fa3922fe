// The parts of an HTTP request, each beside a plain reading. The first character says which.
import { unescapeBuffer } from "node:querystring";
import { toWire } from "../../../src/core/message/text.ts";
import * as request from "../../../src/protocols/rest/wire/request.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { bytesOf, isDigits, need, textOf, unlessRefused } from "./reading.ts";

const MAX_BYTES = 24;
const WORDS = ["%", "%2e", "%2A", "%20", "%0a", ".", ">", ":", " ", "=", "0", "9", "s", "m"];

// `Headers` would refuse a line break, and trim blanks.
const asHeader = (text) => text.replace(/[\0\r\n]/g, "").trim();
const only = (name, value) => ({ get: (wanted) => wanted === name ? value : null });
const NONE = only();

function filterOf(path) {
  need(path.split("%").slice(1).every((after) => /^[0-9a-fA-F]{2}/.test(after)));
  const filter = textOf(unescapeBuffer(path)), tokens = filter.split(".");
  need(filter.length <= MAX_BYTES && !/[ \t\r\n]/.test(filter));
  need(!tokens.includes("") && !tokens.slice(0, -1).includes(">"));
  return filter;
}

function subjectOf(path) {
  const subject = filterOf(path), tokens = subject.split(".");
  need(!tokens.includes("*") && !tokens.includes(">") && subject !== "$SKERRY.BATCH");
  return subject;
}

function loginOf(header) {
  const [scheme, ...rest] = header.split(" "), value = rest.join(" ").replace(/^ +/, "");
  if (value && /^bearer$/i.test(scheme)) return { token: bytesOf(value).toString() };
  const bytes = bytesOf(value), pair = bytes.toString("utf8", 0, bytes.write(value, "base64"));
  const [user, ...password] = pair.split(":");
  const isBasic = /^basic$/i.test(scheme) && password.length > 0;
  return isBasic ? { user, password: password.join(":") } : { hasOther: true };
}

function timeoutOf(text) {
  const [unit, scale] = [["ms", 1], ["s", 1e3], ["m", 6e4], ["", 1]].find(([u]) =>
    text.endsWith(u)
  );
  const amount = text.slice(0, text.length - unit.length), ms = amount * scale;
  need(amount.split(".").every(isDigits) && ms >= 1 && ms <= 300_000);
  return ms;
}

const offsetOf = (text) => (need(isDigits(text) && text.length <= 15), Number(text));

/** The code of its errors, sound inputs, the parser, and the plain reading. */
const PARTS = [
  [
    "invalid_subject",
    ["a.*.%3E", "caf%C3%a9.>"],
    (t) => request.readFilter(t, MAX_BYTES),
    filterOf,
  ],
  [
    "invalid_subject",
    ["pump.%ff%25", "%24SKERRY.BATCH"],
    (text) => request.readSubject(text, MAX_BYTES),
    subjectOf,
  ],
  [
    "none",
    [`Basic ${btoa("ann:se:cret")}`, toWire("bearer  tökén")],
    (text) => request.readLogin(only("authorization", asHeader(text))),
    (text) => loginOf(asHeader(text)),
  ],
  [
    "invalid_header",
    ["order-1", "k".repeat(256)],
    (text) => textOf(request.readMessageHeaders(only("idempotency-key", asHeader(text)))),
    (text) => {
      need(asHeader(text) !== "" && asHeader(text).length <= 256);
      return `NATS/1.0\r\nNats-Msg-Id: ${asHeader(text)}\r\n\r\n`;
    },
  ],
  [
    "invalid_options",
    ["250", "1.5s", "5m", "20ms"],
    (text) => request.readTimeoutMs(only("timeout", text)),
    timeoutOf,
  ],
  [
    "no_such_log",
    ["sensors", "n".repeat(255)],
    (text) => request.readLogName(only("log", text)),
    (text) => (need(text && text.length < 256 && !/[\s.*>]/.test(text)), toWire(text)),
  ],
  [
    "invalid_options",
    ["end", "1", "999999999999999"],
    (text) => request.readStart(only("from", text), NONE),
    (text) => text === "end" ? text : (need(text[0] !== "0"), offsetOf(text)),
  ],
  [
    "invalid_header",
    ["0", "999999999999999"],
    (text) => request.readStart(only("from", "7"), only("last-event-id", text)),
    (text) => text ? offsetOf(text) + 1 : 7,
  ],
];

export const restTarget = {
  generate(random) {
    const part = random.below(PARTS.length);
    return part + mutate(random, random.pick(PARTS[part][1]), WORDS);
  },
  check(input) {
    const [code, , parse, read] = PARTS[input[0]], text = input.slice(1);
    const found = unlessRefused(() => parse(text), (error) => error.code === code);
    assertSame(found, unlessRefused(() => read(text)));
    return found === undefined || found.hasOther ? "refused" : "accepted";
  },
};
