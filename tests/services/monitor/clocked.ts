// A relay's core and monitor on real sockets, with a clock that only the test moves.
import { Broker } from "../../../src/core/broker/broker.ts";
import { Connections } from "../../../src/core/broker/connections.ts";
import { NatsServer } from "../../../src/protocols/nats/server.ts";
import { ClientListener } from "../../../src/relay/listeners.ts";
import { createLogger } from "../../../src/relay/logger.ts";
import { toLimits } from "../../../src/relay/options/limits.ts";
import { checkOptions } from "../../../src/relay/options/options.ts";
import { startMonitor } from "../../../src/relay/parts/monitor.ts";
import { startSampler } from "../../../src/relay/parts/sampler.ts";
import { brokerStats } from "../../../src/relay/stats.ts";
import { prepareTransports } from "../../../src/relay/transports.ts";
import { pub, RawClient } from "../../support/raw_client.ts";

export const START = Date.UTC(2026, 0, 15, 12);

export async function clocked({ monitor = {}, ...options } = {}) {
  const settings = checkOptions({
    hostname: "127.0.0.1",
    port: 0,
    monitor: { port: 0, ...monitor },
    logging: { level: "off" },
    ...options,
  });
  const logger = createLogger(settings.logging), stack = new AsyncDisposableStack();
  const broker = new Broker(toLimits(settings.limits, false), logger);
  const listener = new ClientListener(settings, (await prepareTransports(settings)).main, logger);
  const connections = new Connections(broker, undefined), { port } = listener;
  const nats = new NatsServer({ hostname: settings.hostname, port }, broker, connections);
  let elapsed = 0;
  const clock = { wall: () => START + elapsed, elapsed: () => elapsed };
  const context = { settings, broker, logger, nats };
  const stats = () => brokerStats(broker, connections);
  const sampler = startSampler(context, connections, { stats }, port, clock);
  sampler.stop();
  const part = startMonitor({ context, connections, parts: {} }, sampler);
  for (const each of [connections, nats, part, listener]) stack.defer(() => each.close());
  listener.serve(nats);
  const client = stack.use(await RawClient.connect(port));
  return {
    port,
    monitorUrl: part.url,
    stats,
    json: async (path) => (await fetch(part.url + path)).json(),
    publish: (subjects, body = "1") =>
      client.exchange(subjects.map((subject) => pub(subject, body)).join("")),
    /** Moves the clock on, with a sample after each step. */
    pass(seconds, step = 1) {
      for (let passed = 0; passed < seconds; passed += step) {
        elapsed += 1000 * step;
        sampler.sample();
      }
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}
