import { yieldToEventLoop } from "../../core/time/waiting.ts";
import type { Socket } from "./socket.ts";

/** A ping-pong made of promises alone would starve sockets and timers, so writes yield this often. */
const WRITES_PER_YIELD = 32;

/** One direction of a pipe. It holds no bytes: a write waits for a read, and copies straight in. */
class Channel {
  #wake: (() => void) | undefined;
  #offer: { bytes: Uint8Array; taken: PromiseWithResolvers<number> } | undefined;
  #writes = 0;
  #ended = false;

  async read(buffer: Uint8Array): Promise<number | null> {
    if (!this.#offer && !this.#ended) await new Promise<void>((resolve) => this.#wake = resolve);
    const offer = this.#offer;
    if (!offer) return null;
    this.#offer = undefined;
    const part = offer.bytes.subarray(0, buffer.length);
    buffer.set(part);
    offer.taken.resolve(part.length);
    return part.length;
  }

  async write(bytes: Uint8Array): Promise<number> {
    if (++this.#writes % WRITES_PER_YIELD === 0) await yieldToEventLoop();
    if (this.#ended) throw brokenPipe();
    const taken = Promise.withResolvers<number>();
    this.#offer = { bytes, taken };
    this.#wake?.();
    return await taken.promise;
  }

  end(): void {
    this.#ended = true;
    this.#offer?.taken.reject(brokenPipe());
    this.#offer = undefined;
    this.#wake?.();
  }
}

function brokenPipe(): Error {
  return new Deno.errors.BrokenPipe("The pipe is closed");
}

/** Two sockets joined in memory. */
export function createPipe(): [Socket, Socket] {
  const end = (input: Channel, output: Channel): Socket => ({
    read: (buffer) => input.read(buffer),
    write: (bytes) => output.write(bytes),
    closeWrite: () => Promise.resolve(output.end()),
    close(): void {
      input.end();
      output.end();
    },
  });
  const there = new Channel(), back = new Channel();
  return [end(back, there), end(there, back)];
}
