// `Deno.serve` can limit neither its connections nor how long one may take.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Logger } from "../../core/logger.ts";
import { DuplexAdapter } from "./duplex_adapter.ts";
import { TcpListener } from "./tcp.ts";

const MAX_CONNECTIONS = 128;
/** For the request and its answer together. */
const MAX_CONNECTION_MS = 30_000;
const MAX_HEAD_BYTES = 16 << 10;
/** More than a head and one read, so that the parser sees a head that is too long, and says so. */
const MAX_INPUT_BYTES = 128 << 10;

type Handler = (request: Request) => Promise<Response>;

/** Answers one request on each connection, so that a single deadline bounds all that a peer does. */
export class HttpListener extends TcpListener {
  /** The oldest first, each with the timer of its deadline. */
  readonly #open = new Map<DuplexAdapter, ReturnType<typeof setTimeout>>();
  readonly #maxConnectionMs: number;

  constructor(hostname: string, port: number, logger: Logger, maxMs: number = MAX_CONNECTION_MS) {
    super(hostname, port, logger);
    this.#maxConnectionMs = maxMs;
  }

  /** `handler` must not reject. */
  serve(handler: Handler): void {
    this.accept((conn) => {
      // The oldest goes, not the newest, or idle connections could keep a health probe out.
      if (this.#open.size === MAX_CONNECTIONS) this.#drop(this.#open.keys().next().value!);
      const adapter = new DuplexAdapter(conn, MAX_INPUT_BYTES),
        drop = (): void => this.#drop(adapter);
      this.#open.set(adapter, setTimeout(drop, this.#maxConnectionMs));
      let requests = 0;
      const server = createServer({ maxHeaderSize: MAX_HEAD_BYTES }, (incoming, outgoing) => {
        if (++requests > 1) return drop();
        answer(incoming, outgoing, handler).catch(drop);
      });
      // Without both, a client that half-closes after its request would get its answer cut short.
      Object.assign(server, { httpAllowHalfOpen: true });
      adapter.below.allowHalfOpen = true;
      server.emit("connection", adapter.below.on("close", drop));
    });
  }

  /** It waits for no answer, or one stalled reader could keep the relay alive. */
  override async close(): Promise<void> {
    await super.close();
    for (const adapter of this.#open.keys()) this.#drop(adapter);
  }

  #drop(adapter: DuplexAdapter): void {
    clearTimeout(this.#open.get(adapter));
    if (this.#open.delete(adapter)) adapter.close();
  }
}

async function answer(from: IncomingMessage, to: ServerResponse, handler: Handler): Promise<void> {
  const request = toRequest(from);
  const response = request ? await handler(request) : new Response(null, { status: 400 });
  const body = await response.bytes(), headers = Object.fromEntries(response.headers);
  to.writeHead(response.status, { ...headers, "content-length": body.length, connection: "close" });
  to.end(body);
}

function toRequest({ method, url, headers }: IncomingMessage): Request | undefined {
  if (!url?.startsWith("/")) return undefined;
  const { host = "localhost", authorization = "" } = headers;
  try {
    // Joined, not resolved: a path such as //localhost/varz must not replace a foreign Host.
    return new Request(`http://${host}${url}`, { method, headers: { authorization } });
  } catch {
    return undefined;
  }
}
