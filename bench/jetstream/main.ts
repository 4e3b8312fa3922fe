// JetStream at a large size beside nats-server: starts after SIGKILL, lookups, memory and idle cost.
import { parseArgs } from "node:util";
import { CLI, freePort, tempDir } from "../../tests/support/processes.ts";
import { formatFigure, median, positive, printRow } from "../support/report.ts";
import { type ServerProcess, startServer } from "../support/servers.ts";
import { call, pipeline, request } from "./loads.ts";

const { values: flags } = parseArgs({
  options: {
    only: { type: "string" },
    gib: { type: "string", default: "10" },
    alone: { type: "boolean" },
  },
});
const SERVERS = [
  [Deno.execPath(), "run", "-A", CLI, "serve"],
  ...flags.alone ? [] : [["nats-server"]],
];
const KEYS = 1_000_000, LARGE_MESSAGES = Math.round(positive("gib", flags.gib) * 2 ** 20);
const STREAMS = 1000, CONSUMERS = 10_000, IDLE_SECONDS = 70, WARM_UP_SECONDS = 12;

type Figures = Record<string, number>;
type Start = (...flags: string[]) => Promise<ServerProcess>;

const below = (limit: number): number => Math.floor(Math.random() * limit);
const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Microseconds of the server's CPU for each. */
async function lookupCost(
  server: ServerProcess,
  frameOf: () => string,
  seconds: number,
): Promise<number> {
  const before = server.cpuSeconds(), count = await pipeline(server.port, frameOf, { seconds });
  return 1e6 * (server.cpuSeconds() - before) / count;
}

/** Fills a stream to a tenth and then whole. Each time it kills the server, and starts it again. */
async function grow(
  start: Start,
  config: object,
  count: number,
  publish: (index: number) => string,
  lookUp: (index: number) => string,
  /** How many different messages are looked up. They are spread over the whole stream. */
  sample: number = count,
): Promise<Figures> {
  const figures: Figures = {};
  for (
    const [size, from, to] of [["a tenth", 0, count / 10 | 0], [
      "whole",
      count / 10 | 0,
      count,
    ]] as const
  ) {
    {
      await using server = await start();
      if (from === 0) {
        await call(server.port, "STREAM.CREATE.S", { name: "S", allow_direct: true, ...config });
      }
      await pipeline(server.port, (i) => publish(from + i), { count: to - from });
      figures["peak MiB while filling"] = server.peakKiB() / 1024;
    }
    const startedAt = performance.now();
    await using server = await start();
    await pipeline(server.port, () => lookUp(to - 1), { count: 1 });
    figures["ms to start and answer"] = performance.now() - startedAt;
    figures["MiB after the start"] = server.residentKiB() / 1024;
    const step = Math.ceil(to / sample);
    const cost = (seconds: number): Promise<number> =>
      lookupCost(server, () => lookUp(below(to / step) * step), seconds);
    figures[`µs a lookup at first, ${size}`] = await cost(2);
    await cost(WARM_UP_SECONDS);
    figures[`µs a lookup later, ${size}`] = median([await cost(2), await cost(2), await cost(2)]);
    figures["MiB after lookups"] = server.residentKiB() / 1024;
  }
  return figures;
}

const CASES: Record<string, (start: Start) => Promise<Figures>> = {
  keys(start) {
    const value = "x".repeat(128), config = { subjects: ["$KV.S.>"], max_msgs_per_subject: 1 };
    return grow(
      start,
      config,
      KEYS,
      (i) => request(`$KV.S.sku.${i}`, value),
      (i) => request(`$JS.API.DIRECT.GET.S.$KV.S.sku.${i}`),
    );
  },

  large(start) {
    const value = "x".repeat(1024);
    return grow(
      start,
      { subjects: ["s.*"] },
      LARGE_MESSAGES,
      (i) => request(`s.${i % 1000}`, value),
      (i) => request("$JS.API.DIRECT.GET.S", { seq: i + 1 }),
      // The kernel can cache so many, so that it is the index that is measured, and not the disk.
      20_000,
    );
  },

  async idle(start) {
    const addConsumer = (i: number): string => {
      const config = { durable_name: `c${i}`, ack_policy: "explicit" },
        stream_name = `S${i % STREAMS}`;
      return request(`$JS.API.CONSUMER.DURABLE.CREATE.${stream_name}.c${i}`, {
        stream_name,
        config,
      });
    };
    {
      await using server = await start();
      const all = { count: STREAMS };
      await pipeline(
        server.port,
        (i) => request(`$JS.API.STREAM.CREATE.S${i}`, { name: `S${i}` }),
        all,
      );
      await pipeline(server.port, addConsumer, { count: CONSUMERS });
    }
    const startedAt = performance.now();
    await using server = await start("--http_port", `${freePort()}`);
    await call(server.port, "INFO");
    const startMs = performance.now() - startedAt;
    await pipeline(server.port, (i) => request(`S${i}`, "x"), { count: STREAMS });
    await sleep(15_000);
    const before = server.cpuSeconds();
    await sleep(1000 * IDLE_SECONDS);
    return {
      "ms to start": startMs,
      "% of a core": 100 * (server.cpuSeconds() - before) / IDLE_SECONDS,
      "open files": server.openFiles(),
      MiB: server.residentKiB() / 1024,
    };
  },
};

printRow("", "skerry", "nats-server");
for (const [name, run] of Object.entries(CASES)) {
  if ((flags.only ?? name) !== name) continue;
  const results: Figures[] = [];
  for (const command of SERVERS) {
    await using dir = await tempDir();
    results.push(
      await run((...more) => startServer([...command, "-js", "-sd", dir.path, ...more], 300)),
    );
  }
  for (const key of Object.keys(results[0]).sort()) {
    printRow(`${name}: ${key}`, ...results.map((figures) => formatFigure(figures[key])));
  }
}
