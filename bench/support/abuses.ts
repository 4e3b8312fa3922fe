// Clients that try to make a relay hold as much memory as they can, each until it is told to stop.
import { Buffer } from "node:buffer";
import { pause } from "../../src/core/time/waiting.ts";
import { closeQuietly, writeAll } from "../../src/io/transport/socket.ts";
import { pack } from "../../tests/core/message/batch/envelopes.ts";
import { pub } from "../../tests/support/raw_client.ts";
import { HOSTNAME } from "./servers.ts";

type Abuse = (port: number, monitorUrl: string, stop: AbortSignal) => Promise<unknown>;

interface Script {
  readonly clients: number;
  readonly first?: string;
  /** Without it, the client falls silent after `first`. */
  next?(): string | Uint8Array;
  readonly pauseMs?: number;
  readonly isFrozen?: boolean;
  /** After this long it hangs up and begins again. */
  readonly lifeMs?: number;
}

let serial = 0;
const lines = (count: number, line: (n: number) => string): string =>
  Array.from({ length: count }, () => line(serial++)).join("");

function scripted(script: Script): Abuse {
  return (port, _, stop) =>
    Promise.all(Array.from({ length: script.clients }, async () => {
      while (!stop.aborted) {
        // Being refused or cut off is what it is there for.
        await live(port, script, stop).catch(() => pause(200, stop));
      }
    }));
}

async function live(port: number, script: Script, stop: AbortSignal): Promise<void> {
  const { first = "", next, pauseMs = 10, isFrozen, lifeMs = 20_000 } = script;
  const conn = await Deno.connect({ hostname: HOSTNAME, port }), over = new AbortController();
  const send = (data: string | Uint8Array): Promise<void> =>
    writeAll(conn, typeof data === "string" ? Buffer.from(data, "latin1") : data);
  const ended = pause(lifeMs * (0.5 + Math.random()), AbortSignal.any([stop, over.signal]))
    .then(() => closeQuietly(conn));
  try {
    await send(`CONNECT {"verbose":false,"headers":true}\r\n${first}`);
    if (!isFrozen) drain(conn).catch(() => {}).then(() => over.abort());
    while (next) await send(next()).then(() => pause(pauseMs, stop));
    await ended;
  } finally {
    over.abort();
  }
}

const sink = new Uint8Array(64 << 10);
async function drain(conn: Deno.TcpConn): Promise<void> {
  while (await conn.read(sink) !== null);
}

const LARGE = Buffer.from(pub("big", "x".repeat(1_000_000)));
const BOMB = Buffer.from(
  pack(Array(4000).fill({ subject: "big", payload: "x".repeat(500) }), "zstd"),
);
const BATCH = Buffer.from(pub("$SKERRY.BATCH", BOMB.toString("latin1")), "latin1");

function withId(n: number): string {
  const headers = `NATS/1.0\r\nNats-Msg-Id: ${String(n).padEnd(120, "i")}\r\n\r\n`;
  return `HPUB flood.${n} _INBOX.flood.${n} ${headers.length} ${
    headers.length + 2
  }\r\n${headers}hi\r\n`;
}

function fetchOf(request: object): string {
  const body = JSON.stringify(request);
  return `PUB $SKERRY.LOG.FETCH.flood _INBOX.pages.a ${body.length}\r\n${body}\r\n`;
}

export const ABUSES: Record<string, Abuse> = {
  frozen: scripted({ clients: 10, first: "SUB big 1\r\nSUB rollup.> 2\r\n", isFrozen: true }),
  large: scripted({ clients: 4, next: () => LARGE, pauseMs: 100 }),
  halves: scripted({ clients: 40, first: LARGE.toString("latin1", 0, 990_000) }),
  bombs: scripted({ clients: 20, next: () => BATCH, pauseMs: 500 }),
  ids: scripted({ clients: 2, first: "SUB _INBOX.flood.* 1\r\n", next: () => lines(200, withId) }),
  stores: scripted({ clients: 4, next: () => pub("flood.big", "x".repeat(900_000)), pauseMs: 500 }),
  subjects: scripted({
    clients: 2,
    next: () => lines(50, (n) => pub(`new.${String(n).padEnd(n % 2 ? 3000 : 0, "s")}`, "")),
  }),
  subscriptions: scripted({
    clients: 4,
    next: () => lines(50, (n) => `SUB ${n}${".a".repeat(n % 50 ? 1 : 1500)} ${n}\r\n`),
    pauseMs: 50,
  }),
  series: scripted({
    clients: 1,
    next: () => lines(100, (n) => pub(`series.${String(n).padEnd(400, "s")}`, "1")),
  }),
  fetches: scripted({
    clients: 8,
    first: "SUB _INBOX.pages.* 1\r\n",
    next: () => fetchOf({}) + fetchOf({ from: 2 ** 40, waitMs: 30_000 }).repeat(20),
    pauseMs: 200,
    isFrozen: true,
  }),
  connections: scripted({ clients: 300, first: `PUB a 7000\r\n${"x".repeat(6000)}`, lifeMs: 4000 }),
  garbage: scripted({ clients: 2, next: () => "NONSENSE ".repeat(1000) }),
  async monitor(_, monitorUrl, stop): Promise<void> {
    while (!stop.aborted) {
      for (const path of ["metrics", "connz?subs=detail", "subsz?subs=1", "overview"]) {
        await fetch(`${monitorUrl}/${path}`).then((response) => response.bytes()).catch(() => {});
      }
      await pause(500, stop);
    }
  },
};
