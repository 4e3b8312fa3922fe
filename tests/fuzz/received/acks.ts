// An acknowledgement's subject and body, by what they make a consumer ask of its ledger.
import { MessageList } from "../../../src/core/message/message_list.ts";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { Deliveries } from "../../../src/services/jetstream/consumer/delivery.ts";
import { ConsumerEndpoints } from "../../../src/services/jetstream/consumer/endpoints.ts";
import { assert } from "../../support/assert.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { bytesOf, durationOf, isDigits, jsonIn, unlessRefused } from "./reading.ts";

const PREFIX = "$JS.ACK.orders.worker.", DELIVERED = 2 ** 40, NOW = 5;
const NUMBERS = ["1.7.7.1700000000000000000.0", "12.4294967297.3.1.9"];
const BODIES = ["", "+ACK", "+OK", "+NXT 5", "+WPI", "+TERM no use", "-NAK", "-NAK 1m2.5s"]
  .concat('-NAK {"delay": 1500000000}', '-NAK {"delay":1e+21}');
const WORDS = [".", " ", "0", "9", "-", "e", "ms", "h", "+ACK", "-NAK", '"', "{", "}"];

let calls;
const noting = (name) => (...values) => calls.push([name, ...values]);
const { acks } = new ConsumerEndpoints({}, {
  config: { ack_policy: "explicit" },
  cursor: { delivered: DELIVERED },
  deliveries: new Deliveries(PREFIX),
  ledger: Object.fromEntries(
    ["acknowledge", "extend", "terminate", "decline"].map((name) => [name, noting(name)]),
  ),
  now: () => NOW,
  noteActivity() {},
  wake() {},
});

/** JSON in a form that no client sends may give any delay. */
function delayOf(text, given) {
  if (!text.startsWith("{")) return Math.min(durationOf(text) || 0, Number.MAX_SAFE_INTEGER);
  assert(given >= 0 && given <= Number.MAX_SAFE_INTEGER, `A delay of ${given}`);
  const json = unlessRefused(() => jsonIn(text));
  const isUsual = json?.delay >= 1 && text.replace(": ", ":") === JSON.stringify(json) &&
    Object.keys(json).length === 1 && typeof json.delay === "number";
  return isUsual ? Math.min(json.delay / 1e6, Number.MAX_SAFE_INTEGER) : given;
}

function expected(numbers, body) {
  const token = numbers.split(".")[1] ?? "", offset = Number(token);
  if (!isDigits(token) || offset < 1 || offset > DELIVERED) return [];
  const text = new TextDecoder().decode(bytesOf(body)), is = (verb) => text.startsWith(verb);
  if (["", "+ACK"].includes(body) || is("+OK") || is("+NXT")) return [["acknowledge", offset, NOW]];
  if (is("+WPI")) return [["extend", offset, NOW]];
  if (is("+TERM")) return [["terminate", offset, text.slice(5).trim() || undefined]];
  return is("-NAK") ? [["decline", offset, NOW, delayOf(text.slice(4).trim(), calls[0]?.[3])]] : [];
}

export const acksTarget = {
  generate(random) {
    const numbers = random.pick(NUMBERS), body = random.pick(BODIES);
    return random.oneIn(3)
      ? `${mutate(random, numbers, WORDS)}\n${body}`
      : `${numbers}\n${mutate(random, body, WORDS)}`;
  },
  check(input) {
    const cut = input.indexOf("\n"), numbers = input.slice(0, cut), body = input.slice(cut + 1);
    const messages = MessageList.of(composeMessage(PREFIX + numbers, bytesOf(body)));
    calls = [];
    acks.take({ messages, from: 0, to: 1 }, {});
    assertSame(calls, expected(numbers, body));
    return calls.length > 0 ? "accepted" : "refused";
  },
};
