// Real hubs, relays and stock clients for the link's tests. All listen on 127.0.0.1.
import { connect } from "@nats-io/transport-node";
import { startRelay } from "../../../../src/relay/relay.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { startNatsServer } from "../../../support/nats_server.ts";
import { freePort, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";

export const leafUrl = (port, login = "") => `nats-leaf://${login}127.0.0.1:${port}`;

/** Ends all that it has started, in reverse order, at the end of an `await using` scope. */
export class World {
  #stack = new AsyncDisposableStack();

  use(resource) {
    return this.#stack.use(resource);
  }

  async dir() {
    return this.use(await tempDir()).path;
  }

  /** `leaf` goes inside the leafnodes block, and `websocket` inside a block of that name. */
  async hub({ config = "", leaf = "", leafPort = -1, jetstream = false, websocket = "" } = {}) {
    if (websocket) config += `\nwebsocket {\nhost: 127.0.0.1\nport: -1\n${websocket}\n}`;
    if (jetstream) config += `\njetstream { store_dir: "${await this.dir()}" }`;
    config += `\nleafnodes {\nhost: 127.0.0.1\nport: ${leafPort}\n${leaf}\n}`;
    const hub = this.use(await startNatsServer({ config }));
    const [, port] = await hub.logged(/leafnode connections on [\d.]+:(\d+)/);
    const websocketUrl = websocket && (await hub.logged(/wss?:\/\/[\d.:]+/))[0];
    return Object.assign(hub, { leafPort: Number(port), leafUrl: leafUrl(port), websocketUrl });
  }

  /** Three servers, each with routes to the others. */
  async cluster({ jetstream = false } = {}) {
    const ports = new Set();
    while (ports.size < 3) ports.add(freePort());
    const routes = JSON.stringify([...ports].map((port) => `nats://127.0.0.1:${port}`));
    const nodes = [];
    for (const port of ports) {
      const name = `n${nodes.length}`;
      const cluster = `cluster { name: HUB, listen: "127.0.0.1:${port}", routes: ${routes} }`;
      nodes.push(
        await this.hub({
          config: `server_name: ${name}\nserver_tags: [${name}]\n${cluster}`,
          jetstream,
        }),
      );
    }
    const clients = await Promise.all(nodes.map((node) => this.client(node)));
    for (let i = 0; i < 3; i++) await reach(clients[i], clients[(i + 1) % 3]);
    return nodes;
  }

  proxy(hub) {
    const proxy = this.use(new FaultProxy(hub.leafPort));
    return Object.assign(proxy, { leafUrl: leafUrl(proxy.port) });
  }

  /** A relay with `lines`, its log, and `link()`, its uplink's stats. The link may be down. */
  async startRelay(uplink, options = {}) {
    const lines = [], logging = { level: "info", write: (line) => lines.push(line) };
    const relay = this.use(await startRelay({ port: 0, logging, uplink, ...options }));
    const link = () => relay.stats().uplink;
    return { url: relay.url, close: relay.close, stats: relay.stats, lines, link };
  }

  /** A relay whose link to `hub` is up. */
  async relay(hub, uplink = {}, options = {}) {
    const relay = await this.startRelay({ urls: [hub.leafUrl], ...uplink }, options);
    await up(relay);
    return relay;
  }

  async client({ url }, options = {}) {
    const client = await connect({ servers: url, reconnect: false, ...options });
    this.#stack.defer(() => client.close());
    return client;
  }

  /** A hub and a relay, with a stock client on each. */
  async site(hubOptions = {}, uplink = {}, options = {}) {
    const hub = await this.hub(hubOptions), relay = await this.relay(hub, uplink, options);
    return { hub, relay, centre: await this.client(hub), edge: await this.client(relay) };
  }

  [Symbol.asyncDispose]() {
    return this.#stack.disposeAsync();
  }
}

export function up(relay, connects = 1) {
  return until(() => relay.link().state === "up" && relay.link().connects >= connects);
}

/** Waits until the link is down for a reason that matches. */
export function failsWith(relay, pattern) {
  return until(() => pattern.test(relay.link().lastError ?? ""), `a failure like ${pattern}`)
    .catch((error) => Promise.reject(new Error(`${error.message}:\n${relay.lines.join("\n")}`)));
}

/** Subscribes, and returns the array that gathers each message as "subject body". */
export function gather(client, subject, options = {}) {
  const seen = [];
  const callback = (error, message) => {
    if (!error && !message.subject.startsWith("sync.")) {
      seen.push(`${message.subject} ${message.string()}`);
    }
  };
  return Object.defineProperty(seen, "sub", {
    value: client.subscribe(subject, { ...options, callback }),
  });
}

/**
 * Waits until a message gets from one client to the other. Links keep order, so by then `from`'s
 * side knows `to`'s earlier subscriptions, and `from`'s earlier messages have arrived.
 */
export async function reach(from, to) {
  const subject = `sync.${crypto.randomUUID()}`;
  let arrived = false;
  const sub = to.subscribe(subject, { callback: () => arrived = true });
  await until(() => arrived || from.publish(subject), "a message to cross");
  sub.unsubscribe();
}

export function answer(client, subject, text, options = {}) {
  return client.subscribe(subject, { ...options, callback: (_, message) => message.respond(text) });
}

export async function ask(client, subject) {
  return (await client.request(subject, "", { timeout: 20_000 })).string();
}

/** Whether a request is told at once that nobody listens. */
export function hasNoResponders(client, subject) {
  return ask(client, subject).then(() => false, (error) => /no responders/.test(error.message));
}
