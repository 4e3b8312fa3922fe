// A real nats-server with JetStream, alone or as three, looked at through the stock client.
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { startNatsServer } from "../../../support/nats_server.ts";
import { freePort, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";

/** One server, which keeps its ports and its store across `start`s. */
function node(store, name, config, advertisedPort, domain) {
  const leafPort = freePort();
  let server;
  const self = {
    name,
    leafPort,
    port: freePort(),
    streamsDir: `${store}/${name}/jetstream/$G/streams`,
    async start() {
      server = await startNatsServer({
        port: self.port,
        config: `server_name: ${name}
          jetstream { store_dir: "${store}/${name}"${domain ? `, domain: ${domain}` : ""} }
          leafnodes { listen: "127.0.0.1:${leafPort}", advertise: "127.0.0.1:${
          advertisedPort ?? leafPort
        }" }
          ${config}`,
      });
    },
    stop: () => server.stop("SIGINT"),
    kill: () => server?.stop("SIGKILL"),
  };
  return self;
}

/** A nats-server leaf fails over to `advertisedPort`, so behind a proxy give the proxy's. */
export async function startHub({ config = "", size = 1, login = {}, advertisedPort, domain } = {}) {
  await using stack = new AsyncDisposableStack();
  const dir = stack.use(await tempDir());
  const routes = Array.from({ length: size }, freePort);
  const cluster = (port) =>
    size === 1 ? "" : `cluster {
      name: HUB, listen: "127.0.0.1:${port}"
      routes: [${routes.map((each) => `"nats://127.0.0.1:${each}"`)}]
    }`;
  const nodes = routes.map((port, i) =>
    node(dir.path, `n${i}`, `${cluster(port)}\n${config}`, advertisedPort, domain)
  );
  for (const each of nodes) {
    stack.defer(each.kill);
    await each.start();
  }
  const servers = nodes.map(({ port }) => `127.0.0.1:${port}`);
  const nc = await connect({ servers, reconnectTimeWait: 50, maxReconnectAttempts: -1, ...login });
  stack.defer(() => nc.close());
  const js = jetstream(nc), jsm = await jetstreamManager(nc, { checkAPI: false, timeout: 1500 });
  const patiently = (ask) => until(() => ask().catch(() => false), String(ask), 60_000);
  const owned = stack.move();

  const hub = {
    nodes,
    nc,
    js,
    jsm,
    leafPort: nodes[0].leafPort,
    url: `nats://${servers[0]}`,
    /** Takes `sensor.>`. Its duplicate window is short, so that it cannot hide a repeat. */
    addStream: (config = {}) =>
      patiently(() =>
        jsm.streams.add({
          name: "S",
          subjects: ["sensor.>", "clock"],
          duplicate_window: 200e6,
          num_replicas: size,
          ...config,
        })
      ),
    info: (stream = "S") => patiently(() => jsm.streams.info(stream)),
    count: async (stream = "S") => (await hub.info(stream)).state.messages,
    /** Resolves once the stream has forgotten the id of every message stored so far. */
    async outlastDuplicateWindow() {
      const options = { msgID: crypto.randomUUID() };
      await js.publish("clock", "", options);
      await until(async () => !(await js.publish("clock", "", options)).duplicate);
    },
    /** All that a stream holds, in its order. */
    async messages(stream = "S") {
      const { first_seq: first, last_seq: last, messages } = (await hub.info(stream)).state;
      const all = [];
      for (let seq = first; messages > 0 && seq <= last; seq += 256) {
        const page = Array.from({ length: Math.min(256, last + 1 - seq) }, (_, i) => seq + i);
        all.push(
          ...await patiently(() =>
            Promise.all(page.map((seq) => jsm.streams.getMessage(stream, { seq })))
          ),
        );
      }
      return all.filter((message) => message && message.subject !== "clock");
    },
    texts: async (stream = "S") => (await hub.messages(stream)).map((each) => each.string()),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
  return hub;
}
