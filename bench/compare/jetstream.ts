// JetStream's loads. Each is bounded in count and time, and throws at a refusal.
import { Buffer } from "node:buffer";
import { call, pipeline, request } from "../jetstream/loads.ts";
import type { ServerProcess } from "../support/servers.ts";
import { supervise, WARM_UP_SHARE } from "./loads.ts";
import { Peer } from "./peer.ts";

const BODY = "x".repeat(128), KEYS = 100_000, JOBS_PER_SECOND = 100_000, PER_PULL = 1000;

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

/** Jobs that one worker pulls from a full work queue and acknowledges, for each second. */
export async function runWorked({ port }: ServerProcess, seconds: number): Promise<number> {
  const jobs = PER_PULL * Math.ceil(seconds * JOBS_PER_SECOND / PER_PULL);
  await call(port, "STREAM.CREATE.Q", { name: "Q", subjects: ["job.>"], retention: "workqueue" });
  const config = { durable_name: "w", ack_policy: "explicit", max_ack_pending: 20_000 };
  await call(port, "CONSUMER.DURABLE.CREATE.Q.w", { stream_name: "Q", config });
  await pipeline(port, (i) => request(`job.${i % 100}`, BODY), { count: jobs, inFlight: 4096 });

  await using worker = await Peer.open(port, "SUB _INBOX.r 1\r\n", 512 << 10);
  const pull = request("$JS.API.CONSUMER.MSG.NEXT.Q.w", { batch: PER_PULL });
  const confirmed = Promise.withResolvers<void>();
  let taken = 0, acks = "";
  worker.onLine = (line) => {
    if (line === BODY || line === "") return;
    const [, subject, , reply] = line.split(" ");
    if (subject === "_INBOX.r" && taken === jobs) return confirmed.resolve();
    if (!reply?.startsWith(`$JS.ACK.Q.w.1.${++taken}.`)) throw new Error(`A wrong job: ${line}`);
    // The last acknowledgement asks for an answer, so the time includes all of them.
    acks += taken < jobs ? `PUB ${reply} 4\r\n+ACK\r\n` : request(reply, "+ACK");
    if (taken % PER_PULL > 0) return;
    // A failed write shows as a failed read too.
    worker.write(Buffer.from(acks + pull)).catch(() => {});
    acks = "";
  };
  const start = performance.now();
  await worker.write(Buffer.from(pull.repeat(4)));
  await supervise(confirmed.promise, [worker], 60_000 * Math.max(1, seconds));
  return jobs / (performance.now() - start) * 1000;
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
