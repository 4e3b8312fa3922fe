// The three kinds of load. Each is bounded in count and time, and throws at a wrong delivery.
import { percentile } from "../support/report.ts";
import type { ServerProcess } from "../support/servers.ts";
import { Peer } from "./peer.ts";
import { Frames, Ledger } from "./wire.ts";

const MAX_MESSAGES = 400_000_000, MAX_ROUND_TRIPS = 1_000_000;
export const WARM_UP_SHARE = 0.3;
const WRITE_BYTES = 256 << 10, WINDOW_BYTES = 2 << 20;

export interface Flow {
  size?: number;
  publishers?: number;
  subscribers?: number;
  queue?: boolean;
  /** A multiple of `perWrite`, or 1. */
  subjects?: number;
  /** Subscriptions that match nothing. */
  bystanders?: number;
  perWrite?: number;
  /** Messages that may be under way at once. It keeps the subscribers from being cut off. */
  window?: number;
  /** Where they connect, if not to the server that is measured. */
  publisherPort?: number;
  subscriberPort?: number;
  /** Awaited between subscribing and publishing. */
  onSubscribed?: () => Promise<void>;
}

type Server = Pick<ServerProcess, "port" | "cpuSeconds">;

/** Fails as soon as a peer does, or when `work` takes longer than `limitMs`. */
export async function supervise<T>(
  work: Promise<T>,
  peers: Pick<Peer, "done">[],
  limitMs: number,
): Promise<T> {
  const { promise: overdue, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(() => reject(new Error("Some messages never arrived")), limitMs);
  try {
    return await Promise.race([work, overdue, ...peers.map((peer) => peer.done as Promise<never>)]);
  } finally {
    clearTimeout(timer);
  }
}

/** Publishes as fast as the window allows, and counts deliveries. */
export async function runFlow(
  server: Server,
  flow: Flow,
  seconds: number,
  graceMs: number = 10_000,
): Promise<{ perSecond: number; perCpuSecond: number }> {
  const { size = 128, publishers = 1, subscribers = 1, subjects = 1, bystanders = 0, queue } = flow;
  const frames = new Frames("MSG", subjects, subjects, size), copies = queue ? 1 : subscribers;
  const { perWrite = Math.ceil(WRITE_BYTES / frames.frameBytes / Math.sqrt(copies)) } = flow;
  const { window = Math.max(4 * perWrite, WINDOW_BYTES / frames.frameBytes / copies) } = flow;
  const quota = MAX_MESSAGES / publishers;
  const taken = queue
    ? Array.from({ length: publishers }, () => new Uint8Array(quota / 8 + 1))
    : undefined;

  let due = 0, delivered = 0;
  const waiting: (() => void)[] = [];
  const progress = (): Promise<void> => new Promise((resolve) => waiting.push(resolve));
  function onDelivered(count: number): void {
    delivered += count;
    // Only as many publishers are woken as now have room.
    const room = Math.floor((window - (due - delivered) / copies) / perWrite);
    for (const wake of waiting.splice(0, due <= delivered ? Infinity : room)) wake();
  }

  await using stack = new AsyncDisposableStack();
  const peers: Peer[] = [];
  async function open(...args: Parameters<typeof Peer.open>): Promise<Peer> {
    peers.push(stack.use(await Peer.open(...args)));
    return peers.at(-1)!;
  }
  const idle = Array.from({ length: bystanders }, (_, i) => `SUB other.${i} ${i}\r\n`);
  if (bystanders > 0) await open(server.port, idle.join(""));
  const subscribe = `SUB ${subjects > 1 ? "load.*" : "load.00000"} ${queue ? "workers " : ""}1\r\n`;
  for (let i = 0; i < subscribers; i++) {
    const expected = { frames, ledger: new Ledger(publishers, taken), onDelivered };
    await open(
      flow.subscriberPort ?? server.port,
      subscribe,
      (subscribers > 100 ? 64 : 512) << 10,
      expected,
    );
  }
  await flow.onSubscribed?.();
  const senders: { peer: Peer; frames: Frames; sent: number }[] = [];
  for (let i = 0; i < publishers; i++) {
    const frames = new Frames("PUB", Math.max(subjects, perWrite), subjects, size);
    senders.push({ peer: await open(flow.publisherPort ?? server.port), frames, sent: 0 });
  }

  async function publishFor(ms: number): Promise<void> {
    const deadline = performance.now() + ms;
    await Promise.all(senders.map(async (sender, id) => {
      do {
        while (due - delivered + perWrite * copies > window * copies) await progress();
        due += perWrite * copies;
        await sender.peer.write(sender.frames.stamp(id, sender.sent, perWrite));
        sender.sent += perWrite;
      } while (performance.now() < deadline && sender.sent + 2 * perWrite < quota);
    }));
    while (delivered < due) await progress();
  }
  const run = (ms: number): Promise<void> => supervise(publishFor(ms), peers, ms + graceMs);

  await run(WARM_UP_SHARE * seconds * 1000);
  const before = { delivered, at: performance.now(), cpu: server.cpuSeconds() };
  await run(seconds * 1000);
  const count = delivered - before.delivered;
  const figures = {
    perSecond: count / (performance.now() - before.at) * 1000,
    perCpuSecond: count / (server.cpuSeconds() - before.cpu),
  };
  // Anything surplus is ahead of these PONGs.
  await supervise(Promise.all(peers.map((peer) => peer.roundTrip())), peers, graceMs);
  if (delivered !== due) throw new Error(`${delivered} deliveries came, but ${due} were due`);
  return figures;
}

/** Sends one message at a time, and gives the 99th percentile of its way, in microseconds. */
export async function runLatency(server: Server, seconds: number): Promise<number> {
  const outgoing = new Frames("PUB", 1, 1, 128), times: number[] = [];
  let arrived = (): void => {};
  await using subscriber = await Peer.open(server.port, "SUB load.00000 1\r\n", 4096, {
    frames: new Frames("MSG", 1, 1, 128),
    ledger: new Ledger(1),
    onDelivered: () => arrived(),
  });
  await using publisher = await Peer.open(server.port);
  const ms = (1 + WARM_UP_SHARE) * seconds * 1000, deadline = performance.now() + ms;
  async function measure(): Promise<void> {
    do {
      const delivery = new Promise<void>((resolve) => arrived = resolve);
      const startedAt = performance.now();
      await publisher.write(outgoing.stamp(0, times.length, 1));
      await delivery;
      times.push(1000 * (performance.now() - startedAt));
    } while (performance.now() < deadline && times.length < MAX_ROUND_TRIPS);
  }
  await supervise(measure(), [subscriber, publisher], ms + 10_000);
  return percentile(times.slice(Math.floor(times.length * WARM_UP_SHARE)), 0.99);
}

/** Gives the KiB of memory that the server gains for each idle connection with a subscription. */
export async function runIdle(server: ServerProcess, connections: number): Promise<number> {
  await using stack = new AsyncDisposableStack();
  const before = server.residentKiB();
  for (let i = 0; i < connections; i++) {
    stack.use(await Peer.open(server.port, `SUB idle.${i} 1\r\n`));
  }
  return (server.residentKiB() - before) / connections;
}
