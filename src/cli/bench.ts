import type { Command } from "commander";
import type { Client, ConnectOptions } from "../../mod.ts";
import {
  clientCommand,
  type ClientFlags,
  parseCount,
  parseCountUpTo,
  parseSize,
} from "./client_flags.ts";
import { drawHistogram } from "./histogram.ts";
import { openClient } from "./open_client.ts";
import { writeOut } from "./output.ts";
import { withProgress } from "./progress.ts";

interface BenchFlags extends ClientFlags {
  count: number;
  size: number;
  requests: number;
  subject?: string;
}

/** At most this is under way at once, so that the server never finds the subscriber slow. */
const WINDOW_BYTES = 2 << 20;
const MAX_REQUESTS = 10_000_000;

export function addBenchCommand(program: Command): void {
  clientCommand(program, "bench", ["skerry bench --count 5000000 --size 1KiB"])
    .description("Measure a server's throughput and latency from here")
    .option("--count <n>", "messages for the throughput run", parseCount, 1_000_000)
    .option("--size <size>", "bytes in each payload", parseSize, 128)
    .option("--requests <n>", "round trips for the latency run", parseCountUpTo(MAX_REQUESTS), 5000)
    .option("--subject <subject>", "a subject that nobody else uses (default: a random one)")
    .action(bench);
}

async function bench(flags: BenchFlags): Promise<void> {
  const { count, size, requests, subject = `bench.${crypto.randomUUID()}` } = flags;
  // Figures from a run with a refusal or a broken link would mean nothing.
  const failure = Promise.withResolvers<never>();
  failure.promise.catch(() => {});
  const options: ConnectOptions = {
    reconnect: false,
    onError: failure.reject,
    onStatus: (_status, cause) => cause && failure.reject(cause),
  };
  await using sender = await openClient(flags, options);
  await using receiver = await openClient(flags, options);
  const run = { sender, receiver, subject, payload: new Uint8Array(size) };

  const seconds = await Promise.race([timeFlow(run, count), failure.promise]);
  const rate = Math.round(count / seconds), mibs = (rate * size / 2 ** 20).toFixed(1);
  writeOut(
    `Throughput of ${count.toLocaleString("en")} messages of ${size} B\n` +
      `  ${rate.toLocaleString("en")} messages/s, ${mibs} MiB/s\n`,
  );
  const micros = await Promise.race([timeRequests(run, requests), failure.promise]);
  writeOut(`Round trip of ${requests.toLocaleString("en")} requests\n${drawHistogram(micros)}`);
}

interface Run {
  sender: Client;
  receiver: Client;
  subject: string;
  payload: Uint8Array;
}

/** The seconds from the first publish to the last delivery. */
async function timeFlow(
  { sender, receiver, subject, payload }: Run,
  count: number,
): Promise<number> {
  const window = Math.ceil(WINDOW_BYTES / (subject.length + payload.length + 16));
  let received = 0, wanted = 0, wake = (): void => {};
  async function untilReceived(total: number): Promise<void> {
    wanted = total;
    if (received < total) await new Promise<void>((resolve) => wake = resolve);
  }
  using _subscription = receiver.subscribe(subject, () => ++received === wanted && wake(), {
    decode: (bytes) => bytes.length,
  });
  await receiver.flush();

  async function flow(): Promise<number> {
    const startedAt = performance.now();
    for (let sent = 0; sent < count;) {
      for (const end = Math.min(count, received + window); sent < end; sent++) {
        sender.publish(subject, payload);
      }
      await untilReceived(sent - (window >> 1));
    }
    await untilReceived(count);
    return (performance.now() - startedAt) / 1000;
  }
  return await withProgress("Throughput", count, () => received, flow());
}

/** The microseconds that each request took, sent one at a time. */
async function timeRequests(
  { sender, receiver, subject, payload }: Run,
  count: number,
): Promise<Float64Array> {
  using _subscription = receiver.subscribe(subject, (message) => message.respond(message.data));
  await receiver.flush();
  const micros = new Float64Array(count);
  let done = 0;
  async function ask(): Promise<Float64Array> {
    for (; done < count; done++) {
      const startedAt = performance.now();
      await sender.request(subject, payload);
      micros[done] = 1000 * (performance.now() - startedAt);
    }
    return micros;
  }
  return await withProgress("Round trips", count, () => done, ask());
}
