// Each load runs once to warm up, and then for the figure.
import { settlesWithin } from "../../src/core/time/waiting.ts";
import { Peer } from "../compare/peer.ts";
import { Frames } from "../compare/wire.ts";
import { median } from "../support/report.ts";
import type { ServerProcess } from "../support/servers.ts";
import type { Open } from "./contenders.ts";

const SUBJECT = "load.00000";
const BURST_BYTES = 1 << 20, MAX_MESSAGES = 200_000_000;
const WARM_UP_SHARE = 0.3, STALL_MS = 10_000;

/** Repeats `burst` for `seconds`, then awaits `finish`, and gives the messages per second. */
async function rateOf(
  seconds: number,
  perBurst: number,
  burst: () => Promise<void>,
  finish: () => Promise<void>,
): Promise<number> {
  let rate = 0;
  for (const ms of [WARM_UP_SHARE * seconds * 1000, seconds * 1000]) {
    const startedAt = performance.now();
    let count = 0;
    do await burst(); while (
      (count += perBurst) < MAX_MESSAGES && performance.now() < startedAt + ms
    );
    await finish();
    rate = 1000 * count / (performance.now() - startedAt);
  }
  return rate;
}

/** Messages per second that the server has confirmed. Nobody subscribes. */
export async function publishRate(
  open: Open,
  server: ServerProcess,
  seconds: number,
  size: number,
): Promise<number> {
  await using client = await open(server.url);
  const payload = new Uint8Array(size), perBurst = Math.ceil(BURST_BYTES / size);
  // The stock client has no backpressure, so both wait for the flush of the burst before.
  let confirmed = Promise.resolve();
  return await rateOf(seconds, perBurst, () => {
    for (let i = 0; i < perBurst; i++) client.publish(SUBJECT, payload);
    const earlier = confirmed;
    confirmed = client.flush();
    return earlier;
  }, () => confirmed);
}

/** Messages per second, each decoded and found in order. The publisher only stamps ready frames. */
export async function receiveRate(
  open: Open,
  server: ServerProcess,
  seconds: number,
  size: number,
): Promise<number> {
  await using client = await open(server.url);
  await using publisher = await Peer.open(server.port);
  const perBurst = Math.ceil(BURST_BYTES / size), frames = new Frames("PUB", perBurst, 1, size);
  let sent = 0, received = 0, misplaced = 0, wanted = 0, wake = (): void => {};
  const decode = (b: Uint8Array): number => b[4] | b[5] << 8 | b[6] << 16 | b[7] << 24;
  client.subscribe(SUBJECT, decode, (number) => {
    if (number !== received) misplaced++;
    if (++received === wanted) wake();
  });
  await client.flush();

  async function untilReceived(count: number): Promise<void> {
    wanted = count;
    if (received < count) await settlesWithin(new Promise<void>((r) => wake = r), STALL_MS);
    if (received < count || misplaced > 0) throw new Error("Messages were lost or out of order");
  }
  return await rateOf(seconds, perBurst, async () => {
    await publisher.write(frames.stamp(0, sent, perBurst));
    sent += perBurst;
    await untilReceived(sent - perBurst);
  }, () => untilReceived(sent));
}

/** The median microseconds of a request, with the same client on both sides. */
export async function roundTrip(
  open: Open,
  server: ServerProcess,
  seconds: number,
  size: number,
): Promise<number> {
  await using asker = await open(server.url);
  await using responder = await open(server.url);
  responder.echo(SUBJECT);
  await responder.flush();
  const payload = new Uint8Array(size), times: number[] = [];
  await rateOf(seconds, 1, async () => {
    const startedAt = performance.now();
    const { data } = await asker.request(SUBJECT, payload);
    times.push(1000 * (performance.now() - startedAt));
    if (data.length !== size) throw new Error("The answer was wrong");
  }, () => Promise.resolve());
  return median(times.slice(Math.floor(times.length * WARM_UP_SHARE)));
}
