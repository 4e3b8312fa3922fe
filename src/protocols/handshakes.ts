import type { Broker } from "../core/broker/broker.ts";
import type { Connection, Peer } from "../core/broker/connection.ts";
import { describe } from "../core/message/errors.ts";
import { closeQuietly, type Socket } from "../io/transport/socket.ts";

/** TLS and WebSocket gather whole records and messages, which a stranger must not make large. */
const BYTES_BEFORE_LOGIN = 64 << 10;

/** A handshake that makes the socket that a protocol is spoken on: TLS, WebSocket, or both. */
export interface Upgrade {
  /** Whether NATS sends INFO in clear before it, as stock clients expect of TLS. */
  readonly infoFirst?: boolean;
  run(socket: Socket): Promise<Socket>;
}

/** Makes a connection of a socket that is ready, and adds it to the relay's. */
export type Open<P extends Peer = Peer> = (socket: Socket, peer: P) => Connection;

/** What a listener hands its sockets to. */
export interface ProtocolServer {
  accept(socket: Socket, address: Address, upgrade?: Upgrade): void;
}

/** What a handshake needs of whoever takes its socket over. */
type Client = Pick<Connection, "isAdmitted" | "needsLogin" | "onAdmitted">;
type Address = Omit<Peer, "id">;
type Handshake = (socket: Socket) => Promise<Client>;

/** Bounds the time and input of the sockets that are still in a TLS or WebSocket handshake. */
export class Handshakes {
  readonly #broker: Broker;
  readonly #running = new Map<Socket, Promise<void>>();

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  get size(): number {
    return this.#running.size;
  }

  /** `open` is given `peer` with the names in its certificate, by which `logIn` may know it. */
  start<P extends Address>(
    socket: Socket,
    peer: P,
    upgrade: Upgrade,
    open: (socket: Socket, peer: P) => Client,
  ): void {
    const handshake: Handshake = async (below) => {
      const above = await upgrade.run(below), { certificateNames } = above;
      return open(above, certificateNames ? { ...peer, certificateNames } : peer);
    };
    const { maxControlLine } = this.#broker.limits;
    const rationed = new RationedSocket(socket, BYTES_BEFORE_LOGIN + maxControlLine);
    this.#running.set(rationed, this.#run(rationed, peer, handshake));
  }

  async close(): Promise<void> {
    for (const socket of this.#running.keys()) closeQuietly(socket);
    await Promise.all(this.#running.values());
  }

  async #run(socket: RationedSocket, peer: Address, handshake: Handshake): Promise<void> {
    const { limits, counters, logger } = this.#broker;
    let timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      closeQuietly(socket);
    }, limits.connectTimeoutMs);
    try {
      const connection = await handshake(socket);
      if (connection.isAdmitted || !connection.needsLogin) socket.lift();
      else connection.onAdmitted = () => socket.lift();
    } catch (error) {
      closeQuietly(socket);
      counters.refusedConnections++;
      logger.warn("Refused a client whose handshake failed", {
        address: peer.hostname,
        transport: peer.transport,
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
