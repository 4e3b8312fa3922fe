// TLS and WebSocket come as Node streams, which push their input and, here, cannot be paused. The
// adapter puts one on top of a Socket, and reads that socket only while no input is waiting. So it
// holds what one read brought, and the rest stays with the sender.
import { Buffer } from "node:buffer";
import { Duplex } from "node:stream";
import { ProtocolError } from "../../core/message/errors.ts";
import { settlesWithin, yieldToEventLoop } from "../../core/time/waiting.ts";
import { closeQuietly, type Socket, writeAll } from "./socket.ts";
import { TOO_LARGE } from "./websocket_frames.ts";

const SMALL_READ_BYTES = 2 << 10, LARGE_READ_BYTES = 64 << 10;
/** TLS records are at most 16 KiB, so this is only reached by a peer that sends no data. */
const MAX_GATHERED_BYTES = 1 << 20;

type Decode = (bytes: Uint8Array) => void;

export class DuplexAdapter {
  /** The socket below, for the Node stream to sit on. */
  readonly below: Duplex;

  readonly #socket: Socket;
  readonly #maxGatheredBytes: number;
  readonly #decode: Decode;
  readonly #pumped: Promise<void>;
  readonly #chunks: Uint8Array[] = [];
  #next = 0;
  #waitingBytes = 0;
  /** What the stream above has been given since it last decoded anything. */
  #gatheredBytes = 0;
  #inputEnded = false;
  #inputError: Error | undefined;
  #closed = false;
  #written: Promise<void> | undefined;
  #wakeReader: (() => void) | undefined;
  #wakePump: (() => void) | undefined;
  #failWrite: ((error: unknown) => void) | undefined;

  /**
   * The stream above may keep all it is given until it decodes something, so that has a limit.
   * `decode` owns each chunk of input, and may throw. Without it, all input goes to `below`.
   */
  constructor(socket: Socket, maxGatheredBytes: number = MAX_GATHERED_BYTES, decode?: Decode) {
    this.#socket = socket;
    this.#maxGatheredBytes = maxGatheredBytes;
    this.#decode = decode ?? ((bytes) => this.below.push(bytes));
    this.below = new Duplex({
      allowHalfOpen: false,
      read(): void {},
      writev: (parts, done) => {
        const bytes = parts.length > 1 ? Buffer.concat(parts.map((p) => p.chunk)) : parts[0].chunk;
        this.#written = writeAll(socket, bytes).then(() => done(), done);
      },
      final: (done) => void socket.closeWrite().then(() => done(), done),
    });
    this.below.on("error", (error) => this.#failWrite?.(error));
    this.#pumped = this.#pump();
    this.#pumped.catch(() => {});
  }

  /**
   * Waits for the stream above to open, and closes everything if it or the socket fails first.
   * The peer then has `lingerMs` to read why.
   */
  async handshake(opened: Promise<Socket>, lingerMs: number = 0): Promise<Socket> {
    const { below } = this, { destroy } = below;
    // node:tls destroys the stream below just before it writes its alert there.
    if (lingerMs > 0) below.destroy = () => below;
    try {
      // The peer's last words may say why it hung up, and take a turn to be decoded.
      const socket = await Promise.race([opened, this.#pumped]) ??
        await Promise.race([opened, yieldToEventLoop()]);
      if (!socket) throw new Error("the peer closed the connection");
      below.destroy = destroy;
      return socket;
    } catch (error) {
      if (lingerMs > 0) await settlesWithin(this.#drain(), lingerMs);
      below.destroy = destroy;
      this.close();
      throw error;
    }
  }

  /** Takes what the stream above has decoded. */
  push(chunk: Uint8Array): void {
    if (chunk.length === 0 || this.#inputEnded) return;
    this.#gatheredBytes = 0;
    this.#chunks.push(chunk);
    this.#waitingBytes += chunk.length;
    this.#wakeReader?.();
  }

  /** A read throws `error` once it has had all that came before. */
  endInput(error?: Error): void {
    if (!this.#inputEnded) this.#inputError = error;
    this.#inputEnded = true;
    this.#wakePump?.();
    this.#wakeReader?.();
  }

  /** The stream above as a Socket. */
  above(stream: {
    write(bytes: Uint8Array, done: (error?: Error | null) => void): void;
    end(): void;
    destroy(): void;
  }): Socket {
    return {
      read: (buffer) => this.#read(buffer),
      write: (bytes) =>
        new Promise((resolve, reject) => {
          if (this.#closed) return reject(closedError());
          this.#failWrite = reject;
          stream.write(bytes, (error) => error ? reject(error) : resolve(bytes.length));
        }),
      closeWrite: () => Promise.resolve(stream.end()),
      close: () => {
        stream.destroy();
        this.close();
      },
    };
  }

  aboveTls(tls: Duplex): Socket {
    tls.on("data", (chunk: Uint8Array) => this.push(chunk));
    // Only an alert says more than that the connection has ended.
    tls.on("error", (error) => this.endInput(/alert/.test(error.message) ? error : undefined));
    for (const event of ["end", "close"]) tls.on(event, () => this.endInput());
    return this.above(tls);
  }

  close(): void {
    this.#closed = true;
    closeQuietly(this.#socket);
    this.below.destroy();
    this.#failWrite?.(closedError());
    this.endInput();
  }

  /** Lets the peer read why it is refused. Closing with input unread would reset it instead. */
  async #drain(): Promise<void> {
    this.endInput();
    await yieldToEventLoop();
    await this.#written;
    await this.#socket.closeWrite();
    await this.#pumped;
  }

  async #read(buffer: Uint8Array): Promise<number | null> {
    while (this.#waitingBytes === 0) {
      if (this.#inputError) throw this.#inputError;
      if (this.#inputEnded) return null;
      await new Promise<void>((resolve) => this.#wakeReader = resolve);
    }
    const chunks = this.#chunks;
    let count = 0;
    while (this.#next < chunks.length && count < buffer.length) {
      const chunk = chunks[this.#next], size = Math.min(chunk.length, buffer.length - count);
      buffer.set(size === chunk.length ? chunk : chunk.subarray(0, size), count);
      count += size;
      if (size === chunk.length) this.#next++;
      else chunks[this.#next] = chunk.subarray(size);
    }
    if (2 * this.#next >= chunks.length) {
      chunks.splice(0, this.#next);
      this.#next = 0;
    }
    this.#waitingBytes -= count;
    this.#wakePump?.();
    return count;
  }

  async #pump(): Promise<void> {
    try {
      for (let buffer = Buffer.allocUnsafeSlow(SMALL_READ_BYTES); !this.#closed;) {
        if (this.#waitingBytes > 0 && !this.#inputEnded) {
          await new Promise<void>((resolve) => this.#wakePump = resolve);
          continue;
        }
        const count = await this.#socket.read(buffer);
        if (count === null) break;
        // After its end, input is only drained: closing with some unread would reset the peer.
        if (!this.#inputEnded) this.#feed(buffer.subarray(0, count));
        if (count === buffer.length) await yieldToEventLoop();
        const size = count >= SMALL_READ_BYTES ? LARGE_READ_BYTES : SMALL_READ_BYTES;
        if (size !== buffer.length) buffer = Buffer.allocUnsafeSlow(size);
      }
    } finally {
      this.below.push(null);
    }
  }

  #feed(bytes: Uint8Array): void {
    if ((this.#gatheredBytes += bytes.length) > this.#maxGatheredBytes) {
      return this.endInput(new ProtocolError(TOO_LARGE));
    }
    // A copy of exactly this size, as a kept view would keep all of the read buffer alive.
    const copy = Buffer.allocUnsafeSlow(bytes.length);
    copy.set(bytes);
    try {
      this.#decode(copy);
    } catch (error) {
      this.endInput(error as Error);
    }
  }
}

function closedError(): Error {
  return new Deno.errors.BrokenPipe("The connection is closed");
}
