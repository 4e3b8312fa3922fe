import type { Socket } from "../../io/transport/socket.ts";

/** The stream holds under twice this. The rest waits in the outbox, where the limits see it. */
const CHUNK_BYTES = 16 << 10;

/** The body of a response, as the socket that an outbox writes to. */
export class ResponseBody implements Socket {
  readonly stream: ReadableStream<Uint8Array>;
  #controller!: ReadableStreamDefaultController<Uint8Array>;
  #wake: (() => void) | undefined;
  #isEnded = false;

  /** `onCancel` is called if the reader goes away. */
  constructor(onCancel: () => void) {
    this.stream = new ReadableStream<Uint8Array>({
      start: (controller) => void (this.#controller = controller),
      pull: () => this.#wake?.(),
      cancel: () => {
        this.#end();
        onCancel();
      },
    }, new ByteLengthQueuingStrategy({ highWaterMark: CHUNK_BYTES }));
  }

  /** What has been written, and not yet read. */
  get unreadBytes(): number {
    return CHUNK_BYTES - this.#controller.desiredSize!;
  }

  read(): Promise<null> {
    return Promise.resolve(null);
  }

  async write(bytes: Uint8Array): Promise<number> {
    while (!this.#isEnded && this.#controller.desiredSize! <= 0) {
      await new Promise<void>((resolve) => this.#wake = resolve);
    }
    if (this.#isEnded) throw new Deno.errors.BrokenPipe("The response has ended");
    const chunk = bytes.slice(0, CHUNK_BYTES), { length } = chunk;
    this.#controller.enqueue(chunk);
    return length;
  }

  /** The body is whole. */
  closeWrite(): Promise<void> {
    if (!this.#isEnded) this.#controller.close();
    return Promise.resolve(this.#end());
  }

  /** Unless the body is whole, its reader is told that it was cut short. */
  close(): void {
    if (!this.#isEnded) this.#controller.error(new Error("The relay cut the response short"));
    this.#end();
  }

  #end(): void {
    this.#isEnded = true;
    this.#wake?.();
  }
}
