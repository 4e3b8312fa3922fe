import type { ServerProcess } from "../support/servers.ts";
import { supervise, WARM_UP_SHARE } from "./loads.ts";
import type { Peer as NatsPeer } from "./peer.ts";
import type { Frames as NatsFrames } from "./wire.ts";

export const PER_WRITE = 64;
const MAX_MESSAGES = 100_000_000;

type Peer = Pick<NatsPeer, "write" | "done">;
type Frames = Pick<NatsFrames, "stamp">;

/** Sends while fewer than `inFlight` are not yet done. */
export class Window {
  #sent = 0;
  #wake = (): void => {};

  constructor(readonly inFlight: number, readonly done: () => number) {}

  readonly onProgress = (): void => this.#wake();

  async measure(server: ServerProcess, peers: Peer[], frames: Frames, seconds: number) {
    const run = (ms: number) => supervise(this.#sendFor(peers[0], frames, ms), peers, ms + 10_000);
    await run(WARM_UP_SHARE * seconds * 1000);
    const before = { sent: this.#sent, at: performance.now(), cpu: server.cpuSeconds() };
    await run(seconds * 1000);
    const count = this.#sent - before.sent;
    return {
      perSecond: count / (performance.now() - before.at) * 1000,
      perCpuSecond: count / (server.cpuSeconds() - before.cpu),
    };
  }

  async #sendFor(peer: Peer, frames: Frames, ms: number): Promise<void> {
    const progress = (): Promise<void> => new Promise((resolve) => this.#wake = resolve);
    for (
      const end = performance.now() + ms;
      performance.now() < end && this.#sent < MAX_MESSAGES;
    ) {
      while (this.#sent - this.done() + PER_WRITE > this.inFlight) await progress();
      await peer.write(frames.stamp(0, this.#sent, PER_WRITE));
      this.#sent += PER_WRITE;
    }
    while (this.done() < this.#sent) await progress();
  }
}
