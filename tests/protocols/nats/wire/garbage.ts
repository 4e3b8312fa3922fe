import * as fc from "fast-check";

const OPS = "PUB HPUB SUB UNSUB PING PONG CONNECT INFO +OK -ERR MSG HMSG LMSG LS+ pub".split(" ");
const FIELDS = [
  ..."a a.b * > .. 0 0 1 2 12 -1 999999999 9999999999 | + {} { null $SKERRY.BATCH".split(" "),
  '{"headers":true,"no_responders":true}',
  "x".repeat(120),
];

const noise = fc.uint8Array({ maxLength: 12 }).map((bytes) => String.fromCharCode(...bytes));
const line = fc.tuple(
  fc.constantFrom(...OPS),
  fc.array(fc.constantFrom(...FIELDS), { maxLength: 4 }),
  fc.constantFrom(" ", " ", " ", "\t", "\r", ""),
  fc.constantFrom("\r\n", "\r\n", "\r\n\r\n", "\r\nhi\r\n", "\n", "\r", ""),
).map(([op, fields, gap, end]) => [op, ...fields].join(gap) + end);
const sound = fc.constantFrom("SUB > 1\r\n", "PUB a r 2\r\nhi\r\n", "UNSUB 1 2\r\n", "PING\r\n");

/** Wire text that is near enough to the protocol to get past its first byte. */
export const garbage = fc.array(fc.oneof(line, line, line, sound, noise), { maxLength: 8 })
  .map((parts) => parts.join(""));
