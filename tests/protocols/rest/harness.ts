import { Buffer } from "node:buffer";
import { startRelay } from "../../../mod.ts";
import { assertEquals } from "../../support/assert.ts";
import { tempDir } from "../../support/processes.ts";
import { RawClient } from "../../support/raw_client.ts";

export const LOCAL = { hostname: "127.0.0.1", port: 0 };
export const LOGS = { logs: { tele: { subjects: ["sensor.>"] } } };

/** A relay with an HTTP port and a folder. `change` reloads it with some options replaced. */
export async function start(more = {}) {
  await using stack = new AsyncDisposableStack();
  const { path: dataDir } = stack.use(await tempDir()), lines = [];
  const logging = { write: (line) => lines.push(line) };
  const options = { ...LOCAL, rest: LOCAL, dataDir, logging, ...more };
  const relay = stack.use(await startRelay(options)), owned = stack.move();
  return {
    ...relay,
    ...callsTo(relay.restUrl),
    options,
    lines,
    change: (next) => relay.reload({ ...options, ...next }),
    nats: async (commands?, login?) =>
      owned.use(await RawClient.connect(relay.port, commands, login)),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

export function callsTo(url) {
  const call = (path, init) => fetch(`${url}/v1/${path}`, init).then(read);
  return {
    call,
    post: (path, body = "", headers = {}) => call(path, { method: "POST", body, headers }),
    get: (path, headers = {}) => call(path, { headers }),
    listen: (path, headers = {}) => fetch(`${url}/v1/sub/${path}`, { headers }).then(eventsOf),
  };
}

/** The status, and the body, which is parsed if it is JSON. */
export async function read(response) {
  const isJson = response.headers.get("content-type") === "application/json";
  return [response.status, await (isJson ? response.json() : response.text())];
}

export async function assertRefused(answer, status, code) {
  const [actual, body] = await answer;
  assertEquals([actual, body.code, typeof body.message], [status, code, "string"], body.message);
}

export const bearer = (token) => ({ authorization: `Bearer ${token}` });

/** Reads a stream of events as a browser does, and only when asked to. */
export async function eventsOf(response) {
  if (response.status !== 200) throw new Error(`${response.status}: ${await response.text()}`);
  assertEquals(response.headers.get("content-type"), "text/event-stream");
  const reader = response.body.getReader(), decoder = new TextDecoder();
  let lines = [], rest = "";
  async function nextLine() {
    while (lines.length === 0) {
      const { done, value } = await reader.read();
      if (done) return undefined;
      lines = (rest + decoder.decode(value, { stream: true })).split(/\r\n|\r|\n/);
      rest = lines.pop();
    }
    return lines.shift();
  }
  const events = {
    lastId: undefined,
    /** The next block, even if it is only a comment, or undefined at the end. */
    async block() {
      const event = {};
      for (let line; (line = await nextLine()) !== "";) {
        if (line === undefined) return undefined;
        const [, field, value] = /^(\w*): ?(.*)$/s.exec(line);
        if (field === "id") events.lastId = value;
        else if (field === "event") event.event = value;
        else if (field === "data") Object.assign(event, JSON.parse(value));
      }
      return event;
    },
    async next() {
      let event;
      do event = await events.block(); while (event && Object.keys(event).length === 0);
      return event;
    },
    async take(count) {
      const taken = [];
      while (taken.length < count) taken.push(await events.next());
      return taken;
    },
    [Symbol.asyncDispose]: () => reader.cancel().catch(() => {}),
  };
  return events;
}

/** A socket to the HTTP port, on which nothing is said or read unless the test does so. */
export async function dial(url) {
  const conn = await Deno.connect({ hostname: "127.0.0.1", port: Number(new URL(url).port) });
  const buffer = Buffer.alloc(64 << 10);
  return {
    conn,
    async send(text) {
      const bytes = Buffer.from(text, "latin1");
      for (let at = 0; at < bytes.length;) at += await conn.write(bytes.subarray(at));
    },
    /** What arrives until it holds `wanted`, or until the relay hangs up. */
    async read(wanted?) {
      let text = "";
      while (!(wanted && text.includes(wanted))) {
        const count = await conn.read(buffer).catch(() => null);
        if (count === null) break;
        text += buffer.toString("latin1", 0, count);
      }
      return text;
    },
    [Symbol.dispose]: () => conn.close(),
  };
}

export const head = (line, ...headers) =>
  `${[`${line} HTTP/1.1`, "Host: 127.0.0.1", ...headers].join("\r\n")}\r\n\r\n`;
