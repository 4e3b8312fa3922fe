import { describe } from "../../core/message/errors.ts";
import { closeQuietly, type Socket, writeAll } from "../../io/transport/socket.ts";
import type { Greeting, Server } from "./server.ts";

/** A handshake that makes the socket that NATS is spoken on: TLS, WebSocket, or both. */
export interface Upgrade {
  /** Whether INFO goes out in clear before it, as stock clients expect of TLS. */
  readonly infoFirst: boolean;
  run(socket: Socket): Promise<Socket>;
}

/** TLS and WebSocket gather whole records and messages, which a stranger must not make large. */
const BYTES_BEFORE_LOGIN = 64 << 10;

/** The connections that are still in their handshakes. */
export class Upgrades {
  readonly #server: Server;
  readonly #running = new Map<Socket, Promise<void>>();

  constructor(server: Server) {
    this.#server = server;
  }

  get size(): number {
    return this.#running.size;
  }

  start(socket: Socket, greeting: Greeting, upgrade: Upgrade): void {
    const rationed = new RationedSocket(
      socket,
      BYTES_BEFORE_LOGIN + this.#server.limits.maxControlLine,
    );
    this.#running.set(rationed, this.#run(rationed, greeting, upgrade));
  }

  async close(): Promise<void> {
    for (const socket of this.#running.keys()) closeQuietly(socket);
    await Promise.all(this.#running.values());
  }

  async #run(socket: RationedSocket, greeting: Greeting, upgrade: Upgrade): Promise<void> {
    const server = this.#server;
    let timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      closeQuietly(socket);
    }, server.limits.connectTimeoutMs);
    try {
      if (upgrade.infoFirst) await writeAll(socket, server.infoLine(greeting));
      const upgraded = await upgrade.run(socket);
      this.#running.delete(socket);
      const connection = server.open(upgraded, greeting, !upgrade.infoFirst);
      if (server.users) connection.onAdmitted = () => socket.lift();
      else socket.lift();
    } catch (error) {
      closeQuietly(socket);
      server.counters.refusedConnections++;
      server.logger.warn("Refused a client whose handshake failed", {
        address: greeting.peer.hostname,
        transport: greeting.peer.transport,
        cause: timedOut ? "it took too long" : describe(error),
      });
    } finally {
      clearTimeout(timer);
      this.#running.delete(socket);
    }
  }
}

/** Reads only so much until the ration is lifted. The deadline for logging in ends the wait. */
class RationedSocket implements Socket {
  readonly #socket: Socket;
  #leftBytes: number;
  #wake: (() => void) | undefined;

  constructor(socket: Socket, rationBytes: number) {
    this.#socket = socket;
    this.#leftBytes = rationBytes;
  }

  lift(): void {
    this.#leftBytes = Infinity;
    this.#wake?.();
  }

  async read(buffer: Uint8Array): Promise<number | null> {
    if (this.#leftBytes <= 0) await new Promise<void>((resolve) => this.#wake = resolve);
    const count = await this.#socket.read(buffer);
    this.#leftBytes -= count ?? 0;
    return count;
  }

  write(bytes: Uint8Array): Promise<number> {
    return this.#socket.write(bytes);
  }

  closeWrite(): Promise<void> {
    return this.#socket.closeWrite();
  }

  close(): void {
    this.lift();
    this.#socket.close();
  }
}
