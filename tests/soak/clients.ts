// Every kind of client behind one face. None of these reconnects, so that a dropped one cannot go unseen.
import { jetstream } from "@nats-io/jetstream";
import * as stock from "@nats-io/transport-node";
import { connect } from "../../mod.ts";
import { within } from "./deadline.ts";

const TIMEOUT_MS = 30_000;

export function kindsAt(site) {
  // The stock client's WebSocket cannot be told to trust a CA.
  return ["skerry", "skerry-ws", "stock", ...site.certificates ? [] : ["stock-ws"]];
}

/** The options that get either make of client into `site`. */
export function loginAt({ certificates, token }) {
  return { ...certificates && { tls: { caFile: certificates.caFile } }, ...token && { token } };
}

export async function openClient(site, kind, onError?) {
  const url = kind.endsWith("-ws") ? site.websocketUrl : site.url;
  const open = kind.startsWith("stock") ? openStock : openSkerry;
  const who = `a ${kind} client at ${site.name}`;
  const client = await within(open(url, loginAt(site), onError), `${who} to connect`);
  for (const verb of ["request", "append", "flush", "close"]) {
    const call = client[verb];
    client[verb] = (...args) => within(call(...args), `the ${verb} of ${who}`);
  }
  return client;
}

async function openSkerry(url, login, onError) {
  const options = { reconnect: false, connectTimeoutMs: TIMEOUT_MS, onError };
  const client = await connect(url, { ...options, ...login });
  const timeoutMs = TIMEOUT_MS;
  return {
    skerry: client,
    closed: client.closed,
    publish: (subject, text, reply?) => client.publish(subject, text, { reply }),
    subscribe: (subject, handle, queue?) =>
      client.subscribe(subject, (m) => handle(m.text(), m), { queue }),
    request: async (subject, text) => (await client.request(subject, text, { timeoutMs })).text(),
    append: (subject, data, id) => client.append(subject, data, { id, timeoutMs }),
    flush: () => client.flush(),
    close: () => client.close(),
  };
}

/** The stock client keeps its choice of transport in a global, so two cannot dial at once. */
let lastDial = Promise.resolve();

/** For the same reason it must not reconnect: it would take the transport of the latest dial. */
export function dialStock(url, options = {}) {
  const dial = url.startsWith("ws") ? stock.wsconnect : stock.connect;
  const dialing = lastDial.then(() =>
    dial({ ...options, servers: url, reconnect: false, timeout: TIMEOUT_MS })
  );
  lastDial = dialing.catch(() => {});
  return dialing.then(keepErrorListener);
}

/**
 * On closing, the stock client strips its socket of listeners, though a write to a killed server
 * may have an error still to emit. That would end this process. `closed` tells of the break anyway.
 */
function keepErrorListener(nc) {
  const { socket } = nc.protocol.transport, strip = socket?.removeAllListeners?.bind(socket);
  if (strip) socket.removeAllListeners = (...args) => strip(...args).on("error", () => {});
  return nc;
}

async function openStock(url, { tls, token }) {
  // Without a host, it would look for "localhost" in the certificate.
  tls &&= { ...tls, host: "127.0.0.1" };
  const nc = await dialStock(url, { tls, token });
  const js = jetstream(nc, { timeout: TIMEOUT_MS });
  return {
    closed: nc.closed(),
    publish: (subject, text, reply?) => nc.publish(subject, text, { reply }),
    subscribe: (subject, handle, queue?) =>
      nc.subscribe(subject, { queue, callback: (error, m) => error ?? handle(m.string(), m) }),
    request: async (subject, text) =>
      (await nc.request(subject, text, { timeout: TIMEOUT_MS })).string(),
    append: (subject, data, msgID) => js.publish(subject, data, { msgID }),
    // It rejects a flush in flight only when it dials again, so here one would stay pending.
    flush: () =>
      Promise.race([
        nc.flush(),
        nc.closed().then((cause) => Promise.reject(new Error("Closed during a flush", { cause }))),
      ]),
    close: () => nc.close(),
  };
}
