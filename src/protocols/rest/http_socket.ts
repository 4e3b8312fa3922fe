// `Deno.serve` can limit neither its connections nor their time, and sees no client certificate.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Limits } from "../../core/broker/settings.ts";
import { RelayError } from "../../core/message/errors.ts";
import { settlesWithin } from "../../core/time/waiting.ts";
import { DuplexAdapter } from "../../io/transport/duplex_adapter.ts";
import { LINGER_MS } from "../../io/transport/hang_up.ts";
import { type Socket, withMethods } from "../../io/transport/socket.ts";
import { refusal } from "./refusals.ts";
import { errorJson } from "./wire/records.ts";

const MAX_HEAD_BYTES = 16 << 10;
/** Read ahead of what a request has asked for. It is more than a head, so that a long one is seen. */
const READ_AHEAD_BYTES = 32 << 10;
/** Clients are told half of this, so that they let go first. */
const IDLE_MS = 10_000;
/** Requests that were sent without waiting for the answer before them. */
const MAX_PIPELINED = 16;
/** For a refused client to stop sending, and for last responses when the relay closes. */
const GRACE_MS = 4 * LINGER_MS;

const MALFORMED = new RelayError(
  "protocol_error",
  `Send a well-formed HTTP/1.1 request, with a head of up to ${MAX_HEAD_BYTES} bytes`,
);

type Handler = (request: Request, signal: AbortSignal) => Promise<Response>;

/** HTTP/1.1 on one socket, a request at a time. It reads a body only as fast as that is taken. */
export class HttpSocket {
  // Until a request has logged in, a handshake keeps the socket on its ration.
  readonly isAdmitted = false;
  readonly needsLogin = true;
  onAdmitted: (() => void) | undefined = undefined;

  readonly #socket: Socket;
  readonly #limits: Limits;
  readonly #handler: Handler;
  readonly #adapter: DuplexAdapter;
  readonly #closed = Promise.withResolvers<void>();
  readonly #queue: [IncomingMessage, ServerResponse][] = [];
  /** Ends the request that is being served. */
  #current: AbortController | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #roomBytes = READ_AHEAD_BYTES;
  #wake: (() => void) | undefined;
  #state: "open" | "lastRequest" | "draining" | "closed" = "open";
  #hasInputEnded = false;
  #isStreaming = false;

  constructor(socket: Socket, limits: Limits, handler: Handler) {
    this.#socket = socket;
    this.#limits = limits;
    this.#handler = handler;
    const paced = withMethods(socket, { read: (buffer) => this.#read(buffer) });
    const { below } = this.#adapter = new DuplexAdapter(paced, Infinity, (bytes) => {
      if (this.#state !== "draining") below.push(bytes);
    });
    const options = { maxHeaderSize: MAX_HEAD_BYTES, keepAliveTimeout: IDLE_MS / 2 };
    const server = createServer(options, (...exchange) => this.#onRequest(exchange));
    server.on("clientError", () => this.#onMalformed());
    // Without both, a client that half-closes after its request would get no answer.
    Object.assign(server, { httpAllowHalfOpen: true });
    below.allowHalfOpen = true;
    // Without these, Deno closes the socket after one response. Its time is kept here instead.
    Object.defineProperty(server, "listening", { value: true });
    Object.assign(below, { setTimeout: () => below });
    server.emit("connection", below.on("close", () => this.#close()));
    this.#closeAfter(limits.connectTimeoutMs);
  }

  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /** Closes it, after a moment for a response that is under way. */
  async finish(): Promise<void> {
    if (this.#state === "open") this.#state = "lastRequest";
    if (this.#queue.length > 0) await settlesWithin(this.closed, GRACE_MS);
    this.#close();
  }

  async #read(buffer: Uint8Array): Promise<number | null> {
    while (this.#roomBytes <= 0) await new Promise<void>((resolve) => this.#wake = resolve);
    const room = buffer.subarray(0, Math.min(buffer.length, this.#roomBytes));
    const count = await this.#socket.read(room).catch(() => (this.#close(), null));
    this.#roomBytes -= count ?? 0;
    if (count === null) this.#onInputEnd();
    return count;
  }

  /** A client that has gone looks like one that has half-closed, so only a prompt answer is sent. */
  #onInputEnd(): void {
    this.#hasInputEnded = true;
    if (this.#isStreaming || this.#state === "draining") this.#close();
    else this.#closeAfter(GRACE_MS);
  }

  #allow(bytes: number): void {
    this.#roomBytes = bytes;
    this.#wake?.();
  }

  #onRequest(exchange: [IncomingMessage, ServerResponse]): void {
    if (this.#queue.push(exchange) > MAX_PIPELINED) this.#close();
    else if (this.#queue.length === 1) this.#serveQueue().catch(() => this.#close());
  }

  #onMalformed(): void {
    const [current] = this.#queue[0] ?? [];
    if (current?.complete === false) return this.#close();
    if (this.#state !== "open") return;
    // The whole request before it is still owed its answer.
    if (current) return void (this.#state = "lastRequest");
    const head = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: application/json";
    this.#adapter.below.end(`${head}\r\n\r\n${errorJson(MALFORMED)}\n`);
    this.#drain();
  }

  async #serveQueue(): Promise<void> {
    while (this.#queue.length > 0 && this.#state === "open") {
      if (this.#hasInputEnded) this.#closeAfter(GRACE_MS);
      else clearTimeout(this.#timer);
      await this.#serve(...this.#queue[0]);
      this.#queue.shift();
    }
    if (this.#state !== "open" || this.#hasInputEnded) return this.#drain();
    this.#allow(READ_AHEAD_BYTES);
    this.#closeAfter(IDLE_MS);
  }

  async #serve(from: IncomingMessage, to: ServerResponse): Promise<void> {
    const { signal } = this.#current = new AbortController();
    const request = this.#toRequest(from);
    const response = request ? await this.#handler(request, signal) : refusal(MALFORMED);
    const { status } = response, headers = Object.fromEntries(response.headers);
    if (status === 200) this.onAdmitted?.();
    this.#isStreaming = headers["content-type"] === "text/event-stream";
    if (this.#isStreaming && this.#hasInputEnded) this.#close();
    // What is left of a refused body is not worth reading, and a stranger gets one try.
    const isLast = !from.complete || status === 401 || this.#isStreaming || !to.shouldKeepAlive;
    if (isLast && this.#state === "open") this.#state = "lastRequest";
    if (this.#state !== "open") headers.connection = "close";
    if (this.#isStreaming || headers["content-length"]) {
      to.writeHead(status, headers);
      await this.#copy(response.body!, to);
    } else {
      const body = await response.bytes();
      to.writeHead(
        status,
        status === 204 ? headers : { ...headers, "content-length": body.length },
      );
      await this.#written((done) => to.end(body, done));
    }
    this.#current = undefined;
  }

  async #copy(body: ReadableStream<Uint8Array>, to: ServerResponse): Promise<void> {
    const reader = body.getReader();
    // A reader that is cut off has stopped reading, so the write in flight would not end.
    reader.closed.catch(() => this.#close());
    try {
      for (let next; !(next = await reader.read()).done;) {
        const { value } = next;
        await this.#written((done) => to.write(value, done));
      }
      await this.#written((done) => to.end(done));
    } finally {
      reader.cancel().catch(() => {});
    }
  }

  /** Resolves when the socket has taken it. The limit is for when the broker has let go. */
  async #written(write: (done: (error?: Error | null) => void) => void): Promise<void> {
    const { maxPingsOut, pingIntervalMs } = this.#limits, { signal } = this.#current!;
    signal.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    this.#closeAfter(Math.min((maxPingsOut + 2) * pingIntervalMs, 2 ** 31 - 1));
    signal.addEventListener("abort", reject);
    write((error) => error ? reject(error) : resolve());
    await promise;
    signal.removeEventListener("abort", reject);
    clearTimeout(this.#timer);
  }

  #toRequest(from: IncomingMessage): Request | undefined {
    const { method, url = "", headers: { host = "localhost" } } = from;
    if (!url.startsWith("/") || !/^[\w.:[\]-]+$/.test(host)) return undefined;
    // A URL would make a slash of it, and so change the subject.
    const path = url.replaceAll("\\", "%5C");
    const headers = Object.entries(from.headers).map(([name, value]) => [name, String(value)]);
    const body = method === "POST" ? this.#bodyOf(from) : undefined;
    try {
      return new Request(`http://${host}${path}`, { method, headers, body });
    } catch {
      return undefined;
    }
  }

  #bodyOf(from: IncomingMessage): ReadableStream<Uint8Array> {
    const chunks = from[Symbol.asyncIterator]();
    return new ReadableStream({
      pull: async (controller) => {
        this.onAdmitted?.();
        if (!from.complete) this.#allow(READ_AHEAD_BYTES);
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
    }, { highWaterMark: 0 });
  }

  /** Closing with input unread would reset the peer, which then loses its response. */
  #drain(): void {
    if (this.#state === "closed") return;
    if (this.#hasInputEnded) return void this.#adapter.below.end(() => this.#close());
    this.#state = "draining";
    this.#allow(Infinity);
    this.#closeAfter(GRACE_MS);
  }

  #closeAfter(ms: number): void {
    clearTimeout(this.#timer);
    if (this.#state !== "closed") this.#timer = setTimeout(() => this.#close(), ms);
  }

  #close(): void {
    if (this.#state === "closed") return;
    this.#state = "closed";
    clearTimeout(this.#timer);
    this.#adapter.close();
    this.#allow(Infinity);
    this.#current?.abort();
    this.#closed.resolve();
  }
}
