import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { connect, headers } from "@nats-io/transport-node";
import { startRelayOn } from "../../../src/relay/relay.ts";
import { assertEquals, fail } from "../../support/assert.ts";

export const SECOND = 1e9, MILLISECOND = 1e6;

/** The stock clients on one connection. */
export async function stockClient(url, options = {}) {
  const nc = await connect({ servers: url, reconnect: false, ...options });
  const { domain } = options, settings = { domain, timeout: 20_000, checkAPI: false };
  const js = jetstream(nc, settings), jsm = await jetstreamManager(nc, settings);
  return {
    nc,
    js,
    jsm,
    kvm: new Kvm(js),
    /** Any request to the API, with its error as part of the answer. */
    api: async (operation, body?) =>
      (await nc.request(`$JS.API.${operation}`, body && JSON.stringify(body), settings)).json(),
    state: async (stream) => (await jsm.streams.info(stream)).state,
    /** What a consumer has for a pull that does not wait, and the status that ends it. */
    async pull(stream, consumer, batch = 100, more = {}) {
      const reply = `_INBOX.pull.${crypto.randomUUID()}`, messages = [];
      const inbox = nc.subscribe(reply, { timeout: 20_000 });
      const request = JSON.stringify({ batch, no_wait: true, ...more });
      nc.publish(`$JS.API.CONSUMER.MSG.NEXT.${stream}.${consumer}`, request, { reply });
      for await (const message of inbox) {
        if (message.headers?.code) return Object.assign(messages, { status: message.headers.code });
        if (messages.push(message) === batch) break;
      }
      return messages;
    },
    /** Every message of a stream, as its sequence, subject and text. */
    async contents(stream) {
      const found = [];
      for (let seq = 1;; seq = found.at(-1)[0] + 1) {
        const message = await jsm.streams.getMessage(stream, { seq, next_by_subj: ">" });
        if (!message) return found;
        found.push([message.seq, message.subject, message.string()]);
      }
    },
    [Symbol.asyncDispose]: () => nc.close(),
  };
}

/** A relay with JetStream, in memory unless it is given a `dataDir`, and stock clients on it. */
export async function startSite({ disk, login, ...options } = {}) {
  const log = [];
  const relay = await startRelayOn(disk, {
    port: 0,
    jetstream: options.dataDir ? true : { inMemory: true },
    logging: { level: "info", write: (line) => log.push(line) },
    ...options,
  });
  const client = await stockClient(relay.url, login);
  const close = () => client.nc.close().then(() => relay.close());
  const stats = (stream) => relay.stats().jetstream.streams[stream];
  return { ...client, relay, log, stats, close, [Symbol.asyncDispose]: close };
}

export function headersOf(values) {
  const all = headers();
  for (const [name, value] of Object.entries(values)) all.set(name, String(value));
  return all;
}

export const textsOf = (messages) => messages.map((message) => message.string());

/** The numbers in a delivery's reply subject. */
export function deliveryOf({ reply }) {
  const [deliveries, seq, number, , pending] = reply.split(".").slice(-5).map(Number);
  return { deliveries, seq, number, pending };
}

/** Gives the error. */
export async function assertRefused(call, errCode) {
  const error = await call.then(() => fail(`Expected error ${errCode}`), (error) => error);
  assertEquals(
    error.code,
    errCode,
    `Expected error ${errCode}, not ${error.code}: ${error.message}`,
  );
  return error;
}
