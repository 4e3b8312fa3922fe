// TLS and WebSocket come as Node streams, which push their input and, here, cannot be paused. The
// adapter puts one on top of a Socket, and reads that socket only while no input is waiting. So it
// holds what one read brought, and the rest stays with the sender.
import { Buffer } from "node:buffer";
import { Duplex } from "node:stream";
import { free } from "../../core/message/block.ts";
import { ProtocolError } from "../../core/message/errors.ts";
import { settlesWithin, yieldToEventLoop } from "../../core/time/waiting.ts";
import { ReadBuffer } from "./read_buffer.ts";
import { closeQuietly, type Socket, writeAll } from "./socket.ts";
import { TOO_LARGE } from "./websocket_frames.ts";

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
  /** TLS copies what it is given, and keeps nothing that it gives. */
  #isTls = false;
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
        this.#written = writeAll(socket, bytes).then(() => {
          this.#spend(bytes);
          done();
        }, done);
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
    this.#isTls = true;
    spareCiphertextCopy(tls);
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
      if (size < chunk.length) chunks[this.#next] = chunk.subarray(size);
      else this.#spend(chunks[this.#next++]);
    }
    if (2 * this.#next >= chunks.length) {
      chunks.splice(0, this.#next);
      this.#next = 0;
    }
    this.#waitingBytes -= count;
    this.#wakePump?.();
    return count;
  }

  /** TLS makes a new buffer for each chunk in either direction, and nothing else lies in it. */
  #spend(chunk: Uint8Array): void {
    if (this.#isTls && chunk.buffer.byteLength > Buffer.poolSize) free(chunk);
  }

  async #pump(): Promise<void> {
    let buffer = new ReadBuffer();
    try {
      while (!this.#closed) {
        if (this.#waitingBytes > 0 && !this.#inputEnded) {
          await new Promise<void>((resolve) => this.#wakePump = resolve);
          continue;
        }
        const room = buffer.lend(), count = await this.#socket.read(room);
        if (count === null) break;
        // After its end, input is only drained: closing with some unread would reset the peer.
        if (!this.#inputEnded) this.#feed(room.subarray(0, count));
        if (this.#isTls && this.below.readableLength > 0) {
          // The stream has paused, and keeps a view of this buffer.
          buffer.free();
          buffer = new ReadBuffer();
        } else if (buffer.recycle(room.subarray(0, count), 0)) await yieldToEventLoop();
      }
    } finally {
      buffer.free();
      this.below.push(null);
    }
  }

  #feed(bytes: Uint8Array): void {
    if ((this.#gatheredBytes += bytes.length) > this.#maxGatheredBytes) {
      return this.endInput(new ProtocolError(TOO_LARGE));
    }
    try {
      this.#decode(this.#isTls ? bytes : Buffer.from(new Uint8Array(bytes).buffer));
    } catch (error) {
      this.endInput(error as Error);
    }
  }
}

/**
 * Deno passes what this private call gives through `new Uint8Array`, and drops the original. Given
 * the bare buffer that makes a view, which can be freed, and so saves a copy and 30 MiB of garbage.
 */
function spareCiphertextCopy(tls: Duplex): void {
  const engine = (tls as { _handle?: { drainEncOut?(): Uint8Array | ArrayBufferLike } })._handle;
  const drain = engine?.drainEncOut?.bind(engine);
  if (drain) engine!.drainEncOut = () => (drain() as Uint8Array).buffer;
}

function closedError(): Error {
  return new Deno.errors.BrokenPipe("The connection is closed");
}
