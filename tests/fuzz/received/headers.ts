// Header blocks, as JetStream and the client read them, beside a reader that goes line by line.
import { decodeHeaders, encodeHeaders } from "../../../src/core/message/headers.ts";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { fromWire, toWire } from "../../../src/core/message/text.ts";
import {
  headerIn,
  headersOf,
  lifetimeIn,
  rewritten,
} from "../../../src/services/jetstream/headers.ts";
import { readPublishHeaders } from "../../../src/services/logs/publish_headers.ts";
import { assertStrictEquals } from "../../support/assert.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { bytesOf, durationOf, isDigits } from "./reading.ts";

const NAMES = ["Nats-TTL", "Nats-Expected-Stream", "A"];
const TTLS = ["30", "1m30s", "1.5h", "Never", "1500ms", ".5m2000000us1ns"];
const WORDS = ["\r\n", "\r", "\n", ":", " ", "\t", "\r\nA:", "\r\nNats-TTL: ", "s", toWire("à")];
const BLANKS = " \t\n\v\f\r";

function trimmed(text) {
  let start = 0, end = text.length;
  while (start < end && BLANKS.includes(text[start])) start++;
  while (start < end && BLANKS.includes(text[end - 1])) end--;
  return text.slice(start, end);
}

const valuesOf = (block, name) =>
  block.split("\r\n").slice(1).filter((line) => line.startsWith(`${name}:`))
    .map((line) => trimmed(line.slice(name.length + 1)));

function lifetimeOf(text) {
  if (!text) return 0;
  if (/^never$/i.test(text)) return Infinity;
  const ms = isDigits(text) && text.length <= 12 ? 1000 * text : durationOf(text);
  return ms >= 1000 ? ms - ms % 1000 : NaN;
}

export const headersTarget = {
  generate(random) {
    // With only one of NATS's own headers, the quick search for them has no second chance.
    if (random.oneIn(5)) return mutate(random, "NATS/1.0\r\nA: 1\r\nNats-Msg-Id: 7\r\n\r\n", WORDS);
    const block = (ttl) =>
      `NATS/1.0 503\r\nA: 1\r\nNats-TTL: ${ttl}\r\nA:2\r\nNats-Expected-Stream: orders\r\n\r\n`;
    const ttl = random.pick(TTLS);
    return random.oneIn(3) ? block(mutate(random, ttl, TTLS)) : mutate(random, block(ttl), WORDS);
  },
  check(input, { pick }) {
    const name = pick(NAMES), values = valuesOf(input, name), headers = bytesOf(input);
    assertSame(headerIn(input, name), values[0] || undefined);
    const lifetime = lifetimeIn(input);
    assertStrictEquals(lifetime, lifetimeOf(valuesOf(input, "Nats-TTL")[0]));

    const message = composeMessage("a", "", { headers }),
      { id, text } = readPublishHeaders(message);
    const idLine = input.split("\r\n").slice(1).find((line) => line.startsWith("Nats-Msg-Id:"));
    assertSame(id, idLine?.slice(12).split(/[\r\n]/)[0].replace(/^[ \t]+/, "") || undefined);
    if (input.includes("\r\nNats-")) assertSame(text, input);

    // A header that is added can be found, and changes no other.
    const copy = rewritten(message, { adding: { Added: 7 } });
    assertSame(valuesOf(headersOf(copy), name), values);
    assertSame(valuesOf(headersOf(copy), "Added"), ["7"]);

    const decoded = decodeHeaders(headers), texts = decoded.getAll(name);
    assertSame(texts, values.map((value) => fromWire(value).trim()));
    const sendable = texts.filter((text) => !/[\r\n]/.test(text));
    assertSame(decodeHeaders(encodeHeaders({ [name]: sendable })).getAll(name), sendable);
    return isNaN(lifetime) ? "refused" : "accepted";
  },
};
