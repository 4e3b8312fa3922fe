import { Holds } from "../../core/time/holds.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import { beginGathering, flushTouched, isFlushScattered, turnsToFlush } from "./flush.ts";
import { ReadBuffer } from "./read_buffer.ts";
import type { Socket } from "./socket.ts";

const MAX_UNFLUSHED_CHUNKS = 4;

/** The parser of any protocol. It does no I/O, and calls its own handler for each frame. */
export interface ChunkParser {
  /** Whether it has gathered a message that was not taken, so that `feed` needs no new bytes. */
  readonly hasWholeFrame: boolean;
  /** Parses `chunk` from `start`, and returns how far it got: to the end, unless it was halted. */
  feed(chunk: Uint8Array, start: number): number;
  /** Makes the running `feed` return after the current frame. */
  halt(): void;
  /** Nothing more will be fed, so what it has gathered can go. */
  release(): void;
}

/** A socket's input as a byte stream. Unlike `conn.readable`, its end leaves the socket open. */
class SocketSource implements UnderlyingByteSource {
  readonly type = "bytes";
  readonly #socket: Socket;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  async pull(controller: ReadableByteStreamController): Promise<void> {
    const request = controller.byobRequest!;
    const count = await this.#socket.read(request.view as Uint8Array);
    if (count === null) controller.close();
    request.respond(count ?? 0);
  }
}

/** Feeds a socket to a parser: one `await` for each chunk, and one flush after it. */
export class ReadLoop {
  /** All that has been read. */
  receivedBytes = 0;

  #running: Promise<void> | undefined;
  readonly #parser: ChunkParser;
  readonly #holds = new Holds();
  /** The rest of a frame's work, which goes on when no hold is left. */
  #unfinished: { step: () => boolean; done: () => void } | undefined;
  #held = false;
  #discarding = false;

  constructor(parser: ChunkParser) {
    this.#parser = parser;
  }

  /** Whether reading is paused, so that silence says nothing about the peer. */
  get isHeld(): boolean {
    return this.#held;
  }

  /** Whether the handler should take no further message for now. */
  get isHalted(): boolean {
    return this.#discarding || !this.#holds.isEmpty;
  }

  /** Resolves when `run` is over, however it ends. */
  get ended(): Promise<unknown> {
    return Promise.allSettled([this.#running]);
  }

  /** Parses no further frame until `released` settles. An unread socket slows its sender. */
  hold(released: Promise<unknown>): void {
    this.#parser.halt();
    this.#holds.add(released);
  }

  /**
   * Calls `step` until it returns false, and pauses wherever it would between two frames. If it
   * has to pause, the promise tells when it is through.
   */
  stepThrough(step: () => boolean): Promise<void> | undefined {
    if (this.#stepUntilHeld(step)) return undefined;
    return new Promise((done) => this.#unfinished = { step, done });
  }

  /** From now on input is read and thrown away: closing with unread input would reset the peer. */
  discardInput(): void {
    this.#parser.halt();
    this.#discarding = true;
  }

  /**
   * Runs until the input ends, and rejects if the socket fails. What the parser or its handler
   * throws goes to `onError`, and the rest of the input is discarded.
   */
  run(socket: Socket, onError: (error: unknown) => void): Promise<void> {
    return this.#running = this.#read(socket, onError);
  }

  async #read(socket: Socket, onError: (error: unknown) => void): Promise<void> {
    const reader = new ReadableStream(new SocketSource(socket)).getReader({ mode: "byob" });
    const buffer = new ReadBuffer(), parser = this.#parser;
    try {
      for (let unflushed = 0;;) {
        const { done, value: chunk } = await reader.read(buffer.lend());
        if (done) return;
        this.receivedBytes += chunk.length;
        let load = 0;
        // A ping or a reload can ask for a hold during the read.
        if (!this.#holds.isEmpty) await this.#awaitHolds(onError);
        for (let at = 0; !this.#discarding && (at < chunk.length || parser.hasWholeFrame);) {
          beginGathering();
          at = this.#parse(chunk, at, onError);
          // More input is waiting. Should it not come at once after all, the next turn flushes.
          const mayGather = buffer.isFullAtLargest(chunk) && !this.isHalted;
          unflushed = mayGather && unflushed < MAX_UNFLUSHED_CHUNKS && isFlushScattered()
            ? unflushed + 1
            : 0;
          if (unflushed > 0) {
            yieldToEventLoop().then(flushTouched);
            break;
          }
          const turns = turnsToFlush();
          load += flushTouched();
          // Reading on at once would queue many small writes behind those of a wide fan-out.
          for (let i = 0; i < turns; i++) await yieldToEventLoop();
          if (!this.#holds.isEmpty) await this.#awaitHolds(onError);
        }
        if (this.#discarding) parser.release();
        // A socket that has more resolves the next read at once, and would starve all others.
        if (buffer.recycle(chunk, load) && unflushed === 0) await yieldToEventLoop();
      }
    } finally {
      buffer.free();
      parser.release();
    }
  }

  #parse(chunk: Uint8Array, at: number, onError: (error: unknown) => void): number {
    try {
      return this.#parser.feed(chunk, at);
    } catch (error) {
      this.discardInput();
      onError(error);
      return chunk.length;
    }
  }

  async #awaitHolds(onError: (error: unknown) => void): Promise<void> {
    this.#held = true;
    while (!this.#holds.isEmpty) {
      await this.#holds.released();
      if (this.#unfinished && this.#holds.isEmpty) this.#resume(onError);
    }
    this.#held = false;
  }

  #resume(onError: (error: unknown) => void): void {
    const { step, done } = this.#unfinished!;
    try {
      if (!this.#stepUntilHeld(step)) return;
    } catch (error) {
      this.discardInput();
      onError(error);
    }
    this.#unfinished = undefined;
    done();
  }

  /** True means that no step is left. */
  #stepUntilHeld(step: () => boolean): boolean {
    while (step()) if (!this.#holds.isEmpty) return false;
    return true;
  }
}
