// Pull requests and direct gets, beside a plain reading of their JSON.
import { MessageList } from "../../../src/core/message/message_list.ts";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { readWire, utf8Decoder } from "../../../src/core/message/text.ts";
import { Pulls } from "../../../src/services/jetstream/consumer/pulls.ts";
import { ApiError } from "../../../src/services/jetstream/errors.ts";
import { NO_TIME, readJson } from "../../../src/services/jetstream/json.ts";
import { DirectGet } from "../../../src/services/jetstream/stream/direct_get.ts";
import { getRequest } from "../../../src/services/jetstream/stream/lookup.ts";
import { assertMatch } from "../../support/assert.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { bytesOf, jsonIn, need, textOf, unlessRefused } from "./reading.ts";

const MAX_INTEGER = 2 ** 63 - 2048;
const WORDS = ["0", "9", "-", ".5", "e30", " ", '"', "\\r\\n", "null", "[]", '"x":0,', "99999999"];

/** Most changes to JSON only break it, so most go to a single value. */
function mutated(random, bodies) {
  const body = random.pick(bodies), values = [...body.matchAll(/(?<=":)[^,}]+/g)];
  if (values.length === 0 || random.oneIn(3)) return mutate(random, body, WORDS);
  const { 0: value, index } = random.pick(values);
  const other = random.oneIn(3) ? random.pick(WORDS) : mutate(random, value, WORDS);
  return body.slice(0, index) + other + body.slice(index + value.length);
}

const integer = (value) => (need(Number.isInteger(value)), Math.min(value, MAX_INTEGER));
const unsigned = (value) => (need(value >= 0), integer(value));
const flag = (value) => (need(value === true), value);
const text = (value) => (need(typeof value === "string"), value);
const texts = (value) => (need(Array.isArray(value)), value.map(text));
const time = (value) => {
  need(/^\d{4}-/.test(text(value)) && /(Z|[+-]\d\d:\d\d)$/.test(value) && !/[\r\n]/.test(value));
  return need(!isNaN(Date.parse(value))), value;
};

function isZero(value) {
  if (Array.isArray(value)) return value.length === 0;
  return value instanceof Object ? Object.values(value).every(isZero) : !value || value === NO_TIME;
}

function fieldsOf(body, kinds) {
  const json = jsonIn(utf8Decoder.decode(body).trim() || "{}");
  if (isZero(json)) return {};
  need(json.constructor === Object);
  const names = Object.keys(json).filter((name) => !isZero(json[name]));
  need(names.every((name) => Object.hasOwn(kinds, name)));
  const known = Object.keys(kinds).filter((name) => names.includes(name));
  return Object.fromEntries(known.map((name) => [name, kinds[name](json[name])]));
}

const PULLS = [
  "25",
  '{"batch":100,"max_bytes":65536,"expires":30000000000,"idle_heartbeat":5000000000}',
  '{"expires":2000,"idle_heartbeat":1000}',
  '{"batch":1,"no_wait":true,"expires":0}',
];
const PULL = {
  batch: integer,
  max_bytes: integer,
  expires: integer,
  idle_heartbeat: integer,
  no_wait: flag,
};

function readPull(body) {
  const plain = utf8Decoder.decode(body).trim();
  if (!plain.startsWith("{")) return { batch: Math.min(parseInt(plain) || 1, MAX_INTEGER) };
  const request = fieldsOf(body, PULL);
  need(!request.idle_heartbeat || 2 * request.idle_heartbeat <= (request.expires ?? 0));
  return request;
}

export const pullTarget = {
  generate: (random) => mutated(random, PULLS),

  /** A pull that times out tells what it had asked for. */
  check(input) {
    const body = bytesOf(input), statuses = [], ticks = [];
    const outlet = { status: (_from, _to, block) => statuses.push(textOf(block)) };
    const supply = { config: {}, available: 1, now: () => 0, tickAt: (at) => ticks.push(at) };
    const pulls = new Pulls({ outlet, account: { pulls: 0, hasRoomForPull: true } }, supply);
    pulls.add("inbox", body, {});
    pulls.tick(Infinity);
    const request = unlessRefused(() => readPull(body));
    assertSame(statuses.length, 1);
    if (!request) {
      assertMatch(statuses[0], /^NATS\/1\.0 400 Bad Request - [^\r\n]{1,2000}\r\n\r\n$/);
      return "refused";
    }
    const { batch = 1, max_bytes = 0, expires = Infinity, idle_heartbeat = Infinity } = request;
    assertSame(ticks, [Math.min(expires / 1e6, Math.max(idle_heartbeat / 1e6, 10))]);
    assertSame(statuses[0].split("\r\n").slice(1, 3), [
      `Nats-Pending-Messages: ${Math.max(batch, 1)}`,
      `Nats-Pending-Bytes: ${Math.max(max_bytes, 0)}`,
    ]);
    return "accepted";
  },
};

const GETS = [
  '{"seq":12,"next_by_subj":"a.*","batch":10,"max_bytes":4096}',
  '{"last_by_subj":"a.b","seq":0,"start_time":"0001-01-01T00:00:00Z"}',
  '{"start_time":"2026-01-02T03:04:05.678+01:00"}',
  '{"multi_last":["a.>"],"up_to_seq":7,"up_to_time":"2026-01-02T03:04:05Z"}',
];
const GET = {
  seq: unsigned,
  last_by_subj: text,
  next_by_subj: text,
  start_time: time,
  batch: unsigned,
  max_bytes: unsigned,
  multi_last: texts,
  up_to_seq: unsigned,
  up_to_time: time,
};

/** The keys that an empty stream is asked for, if a get comes with no body. */
function keysFor(rest) {
  const keys = [], message = composeMessage(`$JS.API.DIRECT.GET.${rest}`, "", { reply: "inbox" });
  const find = (_, start, end) => keys.push(readWire(message.bytes, start, end));
  const site = { attempt: (_, run) => (run(), true), outlet: { status() {}, flush() {} } };
  new DirectGet(site, { name: "s", index: { subjects: { find, countOf: () => 0 } } })
    .take({ messages: MessageList.of(message), from: 0, to: 1 }, {});
  return keys;
}

export const directGetTarget = {
  generate: (random) =>
    random.oneIn(8) ? `?${mutate(random, "KV_a.$KV.a.key", ["."])}` : mutated(random, GETS),
  check(input) {
    // A wildcard would need a real index to search.
    if (input.startsWith("?") && !/[*>]/.test(input)) {
      const [, ...key] = input.slice(1).split(".");
      assertSame(keysFor(input.slice(1)), key.length > 0 ? [key.join(".")] : []);
      return key.length > 0 ? "accepted" : "refused";
    }
    const body = bytesOf(input);
    const request = unlessRefused(() => readJson(getRequest, body), (e) => e instanceof ApiError);
    assertSame(request, unlessRefused(() => fieldsOf(body, GET)));
    return request ? "accepted" : "refused";
  },
};
