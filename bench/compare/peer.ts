import { Buffer } from "node:buffer";
import { HOSTNAME } from "../support/servers.ts";
import type { Frames, Ledger } from "./wire.ts";

const LF = 10, H = 72, M = 77;

/** A server that wants TLS and a login. */
export interface Target {
  port: number;
  caCerts: string[];
  login: { user: string; pass: string };
}

export interface Expectation {
  frames: Frames;
  ledger: Ledger;
  /** Called after each read, with the count of deliveries that it held. */
  onDelivered(count: number): void;
}

/** One bare connection to the server under test. */
export class Peer implements AsyncDisposable {
  /** Rejects if the server errs, hangs up or delivers something wrong. */
  readonly done: Promise<void>;
  /** For a peer that expects answers in place of known frames. */
  onJson: ((json: string) => void) | undefined;
  onNoResponders: (() => void) | undefined;
  /** For one that reads all but pings and INFO by itself. */
  onLine: ((line: string) => void) | undefined;
  readonly #conn: Deno.Conn;
  readonly #expected: Expectation | undefined;
  #onPong: (() => void) | undefined;
  #writing: Promise<void> = Promise.resolve();
  #closed = false;

  private constructor(conn: Deno.Conn, bufferBytes: number, expected?: Expectation) {
    this.#conn = conn;
    this.#expected = expected;
    this.done = this.#read(Buffer.alloc(bufferBytes)).catch((error) => {
      if (!this.#closed) throw error;
    });
    this.done.catch(() => {});
  }

  /** Connects, sends `commands`, and resolves once the server has dealt with them. */
  static async open(
    target: number | Target,
    commands: string = "",
    bufferBytes: number = 4096,
    expected?: Expectation,
  ): Promise<Peer> {
    const { port, caCerts, login }: Partial<Target> = typeof target === "number"
      ? { port: target }
      : target;
    const tcp = await Deno.connect({ hostname: HOSTNAME, port: port! }), byte = new Uint8Array(1);
    tcp.setNoDelay(true);
    // INFO comes in the clear.
    while (caCerts && byte[0] !== LF && await tcp.read(byte));
    const conn = caCerts ? await Deno.startTls(tcp, { hostname: HOSTNAME, caCerts }) : tcp;
    const peer = new Peer(conn, bufferBytes, expected);
    const request = {
      verbose: false,
      ...login && { ...login, headers: true, no_responders: true },
    };
    await peer.write(Buffer.from(`CONNECT ${JSON.stringify(request)}\r\n${commands}`));
    await peer.roundTrip();
    return peer;
  }

  /** Writes take turns, so that a PONG never lands inside a frame. */
  write(bytes: Uint8Array): Promise<void> {
    return this.#writing = this.#writing.then(async () => {
      for (let at = 0; at < bytes.length;) at += await this.#conn.write(bytes.subarray(at));
    });
  }

  async roundTrip(): Promise<void> {
    const pong = new Promise<void>((resolve) => this.#onPong = resolve);
    await this.write(Buffer.from("PING\r\n"));
    await Promise.race([pong, this.done]);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closed = true;
    this.#conn.close();
    await Promise.allSettled([this.done, this.#writing]);
  }

  async #read(buffer: Buffer): Promise<void> {
    const words = new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
    for (let kept = 0;;) {
      const count = await this.#conn.read(buffer.subarray(kept));
      if (!count) throw new Error("The server closed a connection");
      const end = kept + count, at = this.#consume(buffer, words, end);
      buffer.copyWithin(0, at, end);
      kept = end - at;
    }
  }

  /** Deals with the whole frames before `end`, and returns where they stop. */
  #consume(buffer: Buffer, words: DataView, end: number): number {
    const expected = this.#expected;
    let at = 0, delivered = 0;
    while (at < end) {
      if (expected && (buffer[at] === M || buffer[at] === H)) {
        if (at + expected.frames.frameBytes > end) break;
        expected.frames.check(words, at, expected.ledger);
        at += expected.frames.frameBytes;
        delivered++;
      } else {
        const lineEnd = buffer.indexOf(LF, at);
        if (lineEnd < 0 || lineEnd >= end) break;
        this.#onLine(buffer.toString("latin1", at, lineEnd).trim());
        at = lineEnd + 1;
      }
    }
    if (delivered > 0) expected!.onDelivered(delivered);
    return at;
  }

  #onLine(line: string): void {
    if (line === "PONG") this.#onPong?.();
    // A failed write shows as a failed read too.
    else if (line === "PING") this.write(Buffer.from("PONG\r\n")).catch(() => {});
    else if (line.startsWith("INFO ")) return;
    else if (this.onLine) this.onLine(line);
    else if (this.onJson && line.startsWith("{")) this.onJson(line);
    else if (this.onJson && line === "NATS/1.0 503") this.onNoResponders?.();
    else if (this.onJson && /^(H?MSG |$)/.test(line)) return;
    else throw new Error(`The server sent ${JSON.stringify(line)}`);
  }
}
