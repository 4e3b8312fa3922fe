// Sound frames of each dialect, and streams that are nearly made of them.
import { mutate } from "./mutate.ts";

const HEADERS = "NATS/1.0\r\nUnit: C\r\n\r\n";
const COMMON = ["PING\r\n", "pong\n", "+OK\r\n", "-ERR 'Stale Connection'\r\n"];
const WORDS = [
  ...' |\t|\r|\n|\r\n|0|1|9|-1|400|401|999999999|4294967297|+|*|>|.|H|{|}|"|null|[]'.split("|"),
  ...["|", " | ", " + ", "PING", "PUB ", "HMSG "],
];

function messages(plain, headed, addresses) {
  return addresses.flatMap((address) =>
    ["", "1450", "PING\r\n", "x".repeat(300)].flatMap((body) => [
      `${plain} ${address} ${body.length}\r\n${body}\r\n`,
      `${headed} ${address} ${HEADERS.length} ${HEADERS.length + body.length}\r\n` +
      `${HEADERS}${body}\r\n`,
    ])
  );
}

export const CLIENT_FRAMES = [
  messages("PUB", "HPUB", [
    "a",
    "pump.rpm",
    "pump.\xe9t\xe9 _INBOX.1",
    "s".repeat(92),
    "s".repeat(97),
  ]),
  [
    ...COMMON,
    'CONNECT {"verbose":false,"headers":true,"protocol":1,"name":"a","user":null}\r\n',
    "SUB pump.* 1\r\n",
    "sub\tpump.> workers 2\r\n",
    "UNSUB 1 5\r\n",
  ],
];

export const HUB_FRAMES = [
  messages("LMSG", "HMSG", ["a", "pump.rpm _INBOX.1", "a | q", "a | q1 q2 q3", "a + r q1 q2"]),
  [
    ...COMMON,
    'INFO {"max_payload":1024,"connect_info":true,"export":{"allow":["a.>"],"deny":null}}\r\n',
    'INFO {"server_name":"hub","leafnode_urls":["127.0.0.1:7422"],"nonce":"x"}\r\n',
    "LS+ pump.* workers 2\r\n",
    "LS- pump.>\r\n",
  ],
];

export const SERVER_FRAMES = [
  messages("MSG", "HMSG", ["a 1", "pump.rpm 120", "pump.rpm 7 _INBOX.1"]),
  [...COMMON, 'INFO {"server_id":"a","max_payload":1024}\r\n'],
];

/** A few frames, of which one is changed. */
export function mutatedStream(random, frames) {
  // The same frame again makes a train.
  const usual = random.pick(frames[0]), odds = random.pick([1, 1, 8]);
  const stream = Array.from(
    { length: 1 + random.below(4) },
    () => random.oneIn(odds) ? random.pick(random.pick(frames)) : usual,
  );
  const at = random.below(stream.length), frame = stream[at];
  // Most of a message is payload, but most of the parser is about its line.
  const end = random.oneIn(3) ? frame.length : frame.indexOf("\n") + 1;
  return stream.with(at, mutate(random, frame.slice(0, end), WORDS) + frame.slice(end)).join("");
}
