// Loads as sites really run them. Each is bounded in count and time, and throws at a wrong delivery.
import { Buffer } from "node:buffer";
import type { ServerProcess } from "../support/servers.ts";
import { supervise } from "./loads.ts";
import { type Expectation, Peer, type Target } from "./peer.ts";
import { PER_WRITE, Window } from "./window.ts";
import { Frames, Ledger } from "./wire.ts";

const SIZE = 128, READ_BYTES = 512 << 10;
/** Reply subjects come again only after more than either server caches. */
const CYCLE = 1 << 18;
const INBOX = "_INBOX.Zq3kVb8TmWc1Yx7RfLp2Ha";
const HEADERS = "NATS/1.0\r\nContent-Type: application/json\r\nFirmware: 4.2.1\r\n\r\n";

export const USER = {
  user: "load",
  password: "load",
  permissions: {
    publish: { allow: ["site.>", "$JS.API.>"], deny: ["site.*.secret"] },
    subscribe: { allow: ["site.>", "_INBOX.>"], deny: ["site.*.secret"] },
  },
};

const replyOf = (i: number): string => `${INBOX}.${i.toString(16).padStart(8, "0")}`;
const framesOf = (line: (i: number) => string): Frames => new Frames(line, CYCLE, CYCLE, SIZE);

function expecting(frames: Frames, onDelivered: (count: number) => void): Expectation {
  return { frames, ledger: new Ledger(1), onDelivered };
}

/** Requests as stock clients make them, to a queue group. It gives answers per CPU second. */
export async function runRequests(server: ServerProcess, seconds: number): Promise<number> {
  const answers = framesOf((i) => `PUB ${replyOf(i)} ${SIZE}\r\n`);
  let heard = 0, served = 0, answered = 0;
  const window = new Window(512, () => answered);
  function serve(count: number): void {
    for (heard += count; served + PER_WRITE <= heard; served += PER_WRITE) {
      // A failed write shows as a failed read too.
      service.write(answers.stamp(0, served, PER_WRITE)).catch(() => {});
    }
  }
  const asked = expecting(framesOf((i) => `MSG site.price 1 ${replyOf(i)} ${SIZE}\r\n`), serve);
  await using service = await Peer.open(server.port, "SUB site.* tills 1\r\n", READ_BYTES, asked);
  const told = expecting(framesOf((i) => `MSG ${replyOf(i)} 1 ${SIZE}\r\n`), (count) => {
    answered += count;
    window.onProgress();
  });
  await using asker = await Peer.open(server.port, `SUB ${INBOX}.* 1\r\n`, READ_BYTES, told);
  const requests = framesOf((i) => `PUB site.price ${replyOf(i)} ${SIZE}\r\n`);
  return (await window.measure(server, [asker, service], requests, seconds)).perCpuSecond;
}

/** Acknowledged publishes with headers on 1,024 subjects, which two subscribers also hear. */
export async function runSite(
  server: ServerProcess,
  target: Target,
  seconds: number,
): Promise<number> {
  const subjectOf = (i: number): string => `site.dev${`${i * 7919 % 1024}`.padStart(4, "0")}.temp`;
  const rest = (i: number): string =>
    `${replyOf(i)} ${HEADERS.length} ${HEADERS.length + SIZE}\r\n${HEADERS}`;
  const counts = [0, 0, 0], window = new Window(4096, () => Math.min(...counts));
  const counter = (index: number) => (count: number): void => {
    counts[index] += count;
    window.onProgress();
  };
  await using stack = new AsyncDisposableStack();
  const publisher = stack.use(await Peer.open(target, `SUB ${INBOX}.* 1\r\n`, READ_BYTES));
  // nats-server needs a stream. Skerry has its log, and says that nobody serves this.
  const stream = '{"name":"site","subjects":["site.>"]}', created = Promise.withResolvers<void>();
  publisher.onJson = () => created.resolve();
  publisher.onNoResponders = created.resolve;
  await publisher.write(
    Buffer.from(`PUB $JS.API.STREAM.CREATE.site ${INBOX}.a ${stream.length}\r\n${stream}\r\n`),
  );
  await supervise(created.promise, [publisher], 10_000);
  const onAck = counter(0);
  publisher.onJson = (json) => {
    if (!json.includes('"seq"') || json.includes('"error"')) throw new Error(json);
    onAck(1);
  };
  const heard = framesOf((i) => `HMSG ${subjectOf(i)} 1 ${rest(i)}`), peers = [publisher];
  for (const index of [1, 2]) {
    const expected = expecting(heard, counter(index));
    peers.push(stack.use(await Peer.open(target, "SUB site.*.temp 1\r\n", READ_BYTES, expected)));
  }
  const published = framesOf((i) => `HPUB ${subjectOf(i)} ${rest(i)}`);
  return (await window.measure(server, peers, published, seconds)).perSecond;
}
