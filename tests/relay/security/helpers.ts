import { Buffer } from "node:buffer";
import { connect, startRelay } from "../../../mod.ts";
import { toEndpoints } from "../../../src/client/dial.ts";
import { closeQuietly } from "../../../src/io/transport/socket.ts";
import { assertEquals, assertRejects } from "../../support/assert.ts";
import { makeCertificates } from "../../support/certificates.ts";

export const pki = await makeCertificates();
addEventListener("unload", () => Deno.removeSync(pki.path, { recursive: true }));

export const LOCAL = { hostname: "127.0.0.1", port: 0 };
export const SECURE_TRANSPORTS = ["tls", "ws", "wss"];
/** A WebSocket request, less its last line end. */
export const UPGRADE =
  "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

/** A relay whose log is in `lines`. `change` reloads it with some options replaced. */
export async function start(more = {}) {
  const lines = [], limits = { connectTimeout: "20s", ...more.limits };
  const options = { ...LOCAL, logging: { write: (line) => lines.push(line) }, ...more, limits };
  const relay = await startRelay(options);
  return Object.assign(relay, { lines, change: (next) => relay.reload({ ...options, ...next }) });
}

/** The options that give a relay a listener for `transport`. */
export function listenerFor(transport) {
  if (transport === "tls") return { tls: pki.server };
  return { websocket: { ...LOCAL, tls: transport === "wss" && pki.server } };
}

export const urlOf = (relay) => relay.websocketUrl ?? relay.url;
const tlsFor = (url) => /^(tls|wss):/.test(url) ? { caFile: pki.caFile } : undefined;

/** Skerry's client, which trusts the test CA and gathers its errors in `errors`. */
export async function join(url, options = {}) {
  const errors = [], onError = (error) => errors.push(error);
  const client = await connect(url, { tls: tlsFor(url), reconnect: false, onError, ...options });
  return Object.assign(client, { errors });
}

/** A socket of any transport, on which nothing is read or said unless the test does so. */
export async function openSocket(url) {
  const socket = await toEndpoints(url, tlsFor(url))[0].dial(new AbortController().signal);
  return bare(socket);
}

export function bare(socket) {
  const buffer = Buffer.alloc(64 << 10);
  return {
    socket,
    async send(data) {
      const bytes = typeof data === "string" ? Buffer.from(data, "latin1") : data;
      for (let at = 0; at < bytes.length;) at += await socket.write(bytes.subarray(at));
    },
    /** What arrives until it holds `wanted`, or until the end of input. */
    async read(wanted?) {
      let text = "";
      while (!(wanted && text.includes(wanted))) {
        const count = await socket.read(buffer).catch(() => null);
        if (count === null) break;
        text += buffer.toString("latin1", 0, count);
      }
      return text;
    },
    [Symbol.dispose]: () => closeQuietly(socket),
  };
}

export async function assertCode(promise, code, includes?) {
  const error = await assertRejects(() => promise, Error, includes);
  assertEquals(error.code, code, error.message);
  return error;
}

/** The period is prime, so that bytes which have slipped by a block do not match. */
export const pattern = (size, seed = 0) =>
  Uint8Array.from({ length: size }, (_, i) => (i + seed) % 251);

/** The path of a new file that holds these files, one after another. */
export function concatenated(...paths) {
  const path = `${pki.path}/${crypto.randomUUID()}.pem`;
  Deno.writeTextFileSync(path, paths.map((one) => Deno.readTextFileSync(one)).join(""));
  return path;
}
