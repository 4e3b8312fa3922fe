// A TCP proxy on 127.0.0.1 that plays a bad link between a test's client and its server.

/** "up" is from the side that dials to the target, and "down" is back. */
export type Direction = "up" | "down";

const BOTH: readonly Direction[] = ["up", "down"];

export class FaultProxy implements AsyncDisposable {
  readonly port: number;
  /** TCP payload passed on, and swallowed. */
  readonly bytes = { up: 0, down: 0 };
  readonly dropped = { up: 0, down: 0 };
  /** Connections ever accepted, and how many `cutAfter` has ended. */
  accepted = 0;
  cuts = 0;
  /** The port on 127.0.0.1 that new connections go to. */
  targetPort: number;

  readonly #listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  readonly #open = new Set<AbortController>();
  readonly #tasks = new Set<Promise<void>>();
  readonly #dropping = new Set<Direction>();
  readonly #budget = { up: Infinity, down: Infinity };
  #bytesPerSecond = Infinity;
  #refusing = false;

  constructor(targetPort: number) {
    this.targetPort = targetPort;
    this.port = this.#listener.addr.port;
    this.#track(this.#accept());
  }

  /** Connections open now. */
  get connections(): number {
    return this.#open.size;
  }

  /** Closes every connection. New ones are let through. */
  cut(): void {
    for (const connection of this.#open) connection.abort();
  }

  /** Passes exactly `bytes` more in one direction, and then cuts, once. */
  cutAfter(direction: Direction, bytes: number): void {
    this.#budget[direction] = bytes;
  }

  /** Cuts, and closes new connections at once, until `restore`. */
  outage(): void {
    this.#refusing = true;
    this.cut();
  }

  /** Swallows what goes one way, its end of input too, until `restore`. */
  drop(direction: Direction): void {
    this.#dropping.add(direction);
  }

  /** Swallows everything and closes nothing, until `restore`. */
  blackHole(): void {
    for (const direction of BOTH) this.drop(direction);
  }

  /** Limits each direction of each connection, until `restore`. */
  limitRate(bitsPerSecond: number): void {
    this.#bytesPerSecond = bitsPerSecond / 8;
  }

  /** Ends every fault. A connection that lost bytes stays dead that way: TCP never leaves a gap. */
  restore(): void {
    this.#refusing = false;
    this.#dropping.clear();
    this.#bytesPerSecond = this.#budget.up = this.#budget.down = Infinity;
  }

  async close(): Promise<void> {
    this.#listener.close();
    this.outage();
    while (this.#tasks.size > 0) await Promise.all(this.#tasks);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #track(task: Promise<void>): void {
    const tracked = task.finally(() => this.#tasks.delete(tracked));
    this.#tasks.add(tracked);
  }

  async #accept(): Promise<void> {
    for await (const near of this.#listener) {
      this.accepted++;
      if (this.#refusing) near.close();
      else this.#track(this.#join(near));
    }
  }

  async #join(near: Deno.TcpConn): Promise<void> {
    const far = await Deno.connect({ hostname: "127.0.0.1", port: this.targetPort })
      .catch(() => undefined);
    if (!far || this.#refusing) return [near, far].forEach((conn) => conn?.close());
    const connection = new AbortController();
    this.#open.add(connection);
    connection.signal.addEventListener("abort", () => {
      this.#open.delete(connection);
      near.close();
      far.close();
    });
    near.setNoDelay(true);
    far.setNoDelay(true);
    await Promise.all([
      this.#pump(near, far, "up", connection),
      this.#pump(far, near, "down", connection),
    ]);
    connection.abort();
  }

  async #pump(from: Deno.Conn, to: Deno.Conn, way: Direction, end: AbortController): Promise<void> {
    const buffer = new Uint8Array(64 << 10);
    let dead = false;
    try {
      for (let size; (size = await from.read(buffer)) !== null;) {
        for (let at = 0; at < size;) {
          dead ||= this.#dropping.has(way);
          if (dead) {
            this.dropped[way] += size - at;
            break;
          }
          const rate = this.#bytesPerSecond;
          const piece = Math.min(size - at, this.#budget[way], Math.ceil(rate / 20));
          const written = await to.write(buffer.subarray(at, at + piece));
          at += written;
          this.bytes[way] += written;
          if ((this.#budget[way] -= written) <= 0) {
            this.#budget[way] = Infinity;
            this.cuts++;
            return end.abort();
          }
          if (rate < Infinity) await new Promise((done) => setTimeout(done, 1000 * written / rate));
        }
      }
    } catch {
      // A reset, or our own cut: either way this direction is over.
    }
    if (!dead && !this.#dropping.has(way)) end.abort();
  }
}
