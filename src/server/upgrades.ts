import { describe } from "../protocol/errors.ts";
import { closeQuietly, type Socket } from "../transport/socket.ts";
import type { Greeting, Server } from "./server.ts";

/** A handshake that makes the socket that NATS is spoken on: TLS, WebSocket, or both. */
export interface Upgrade {
  /** Whether INFO goes out in clear before it, as stock clients expect of TLS. */
  readonly infoFirst: boolean;
  run(socket: Socket): Promise<Socket>;
}

/** TLS and WebSocket gather whole records and messages, which a stranger must not make large. */
const MAX_BYTES_BEFORE_LOGIN = 256 << 10;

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
    const done = this.#run(socket, greeting, upgrade).finally(() => this.#running.delete(socket));
    this.#running.set(socket, done);
  }

  async close(): Promise<void> {
    for (const socket of this.#running.keys()) closeQuietly(socket);
    await Promise.all(this.#running.values());
  }

  async #run(socket: Socket, greeting: Greeting, upgrade: Upgrade): Promise<void> {
    const server = this.#server;
    let timedOut = false, isLoggedIn = (): boolean => false;
    const timer = setTimeout(() => {
      timedOut = true;
      closeQuietly(socket);
    }, server.limits.connectTimeoutMs);
    try {
      let info = upgrade.infoFirst ? server.infoLine(greeting) : new Uint8Array();
      while (info.length > 0) info = info.subarray(await socket.write(info));
      const upgraded = await upgrade.run(rationed(socket, () => isLoggedIn()));
      this.#running.delete(socket);
      const connection = server.open(upgraded, greeting, !upgrade.infoFirst);
      isLoggedIn = () => connection.isAdmitted || !server.users;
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
    }
  }
}

function rationed(socket: Socket, isLoggedIn: () => boolean): Socket {
  let total = 0;
  return {
    async read(buffer: Uint8Array): Promise<number | null> {
      if (total > MAX_BYTES_BEFORE_LOGIN && !isLoggedIn()) {
        throw new Error(`it sent over ${MAX_BYTES_BEFORE_LOGIN} bytes before logging in`);
      }
      const count = await socket.read(buffer);
      total += count ?? 0;
      return count;
    },
    write: (bytes) => socket.write(bytes),
    closeWrite: () => socket.closeWrite(),
    close: () => socket.close(),
  };
}
