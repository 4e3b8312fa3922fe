// JetStream's loads. Each is bounded in count and time, and throws at a refusal.
import { call, pipeline, request } from "../jetstream/loads.ts";
import type { ServerProcess } from "../support/servers.ts";
import { WARM_UP_SHARE } from "./loads.ts";

const BODY = "x".repeat(128), KEYS = 100_000;

/** Acknowledged publishes on 1,000 subjects of a stream, for each second, with the window of `site`. */
export async function runStored({ port }: ServerProcess, seconds: number): Promise<number> {
  await call(port, "STREAM.CREATE.S", { name: "S", subjects: ["site.>"] });
  const frames = Array.from({ length: 1000 }, (_, i) => request(`site.${i}.temp`, BODY));
  const run = (seconds: number) =>
    pipeline(port, (i) => frames[i % 1000], { seconds, inFlight: 4096 });
  await run(WARM_UP_SHARE * seconds);
  const start = performance.now();
  return await run(seconds) / (performance.now() - start) * 1000;
}

/** Reads of scattered keys in a bucket of 100,000, for each second of the server's CPU. */
export async function runLookups(server: ServerProcess, seconds: number): Promise<number> {
  const { port } = server, bucket = { max_msgs_per_subject: 1, allow_direct: true };
  await call(port, "STREAM.CREATE.KV_b", { name: "KV_b", subjects: ["$KV.b.>"], ...bucket });
  await pipeline(port, (i) => request(`$KV.b.k${i}`, BODY), { count: KEYS });
  const get = (i: number): string => request(`$JS.API.DIRECT.GET.KV_b.$KV.b.k${i * 7919 % KEYS}`);
  await pipeline(port, get, { seconds });
  const before = server.cpuSeconds();
  return await pipeline(port, get, { seconds }) / (server.cpuSeconds() - before);
}
