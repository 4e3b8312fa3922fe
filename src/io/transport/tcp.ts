import type { Logger } from "../../core/logger.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import { pause } from "../../core/time/waiting.ts";
import { Backoff } from "./backoff.ts";
import { closeQuietly } from "./socket.ts";

const BACKLOG = 4096;
const FIRST_RETRY_MS = 5, LAST_RETRY_MS = 500;

/** `host:port`, with an IPv6 address in brackets. */
export function formatAddress(hostname: string, port: number): string {
  return hostname.includes(":") ? `[${hostname}]:${port}` : `${hostname}:${port}`;
}

export function isIp(hostname: string): boolean {
  return /:|^[\d.]+$/.test(hostname);
}

/** Accepts TCP connections until it is closed, whatever goes wrong in between. */
export class TcpListener {
  readonly #listener: Deno.TcpListener;
  readonly #logger: Logger;
  readonly #closed = new AbortController();
  #accepting: Promise<void> | undefined;

  /** Binds at once, and throws a RelayError that says what to do if it cannot. */
  constructor(hostname: string, port: number, logger: Logger) {
    this.#logger = logger;
    try {
      this.#listener = Deno.listen({ hostname, port, tcpBacklog: BACKLOG });
    } catch (cause) {
      const why = cause instanceof Deno.errors.AddrInUse
        ? "the port is in use. Stop the program that has it, or choose another port"
        : describe(cause);
      const message = `Cannot listen on ${formatAddress(hostname, port)}: ${why}`;
      throw new RelayError("listen_failed", message, { cause });
    }
  }

  get port(): number {
    return this.#listener.addr.port;
  }

  get isLoopback(): boolean {
    return /^(127\.|::1$)/.test(this.#listener.addr.hostname);
  }

  accept(onConnection: (conn: Deno.TcpConn) => void): void {
    this.#accepting = this.#acceptLoop(onConnection);
  }

  async close(): Promise<void> {
    this.#closed.abort();
    closeQuietly(this.#listener);
    await this.#accepting;
  }

  async #acceptLoop(onConnection: (conn: Deno.TcpConn) => void): Promise<void> {
    const backoff = new Backoff(FIRST_RETRY_MS, LAST_RETRY_MS), { signal } = this.#closed;
    while (!signal.aborted) {
      let conn: Deno.TcpConn | undefined;
      try {
        conn = await this.#listener.accept();
        conn.setNoDelay(true);
        onConnection(conn);
        backoff.reset();
      } catch (error) {
        if (conn) closeQuietly(conn);
        if (conn || signal.aborted) continue;
        // Usually the process is out of file descriptors, which passes when a client leaves.
        this.#logger.warn("Cannot accept a connection; trying again", { cause: describe(error) });
        await pause(backoff.nextMs(), signal);
      }
    }
  }
}

/** Connects with Nagle's delay off. Aborting `signal` gives up an attempt that is under way. */
export async function dialTcp(
  hostname: string,
  port: number,
  signal?: AbortSignal,
): Promise<Deno.TcpConn> {
  const conn = await Deno.connect({ hostname, port, signal });
  conn.setNoDelay(true);
  return conn;
}
