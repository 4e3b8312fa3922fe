import type { Connection, Peer } from "../../core/broker/connection.ts";
import type { Connections } from "../../core/broker/connections.ts";
import { closeQuietly, type Socket } from "../../io/transport/socket.ts";
import { Handshakes, type ProtocolServer, type Upgrade } from "../handshakes.ts";
import { MqttConnection } from "./connection.ts";
import type { Sessions } from "./state/sessions.ts";
import type { MqttStats } from "./stats.ts";

/** Keep-alives, wills and sessions run out this much late at most. */
const TICK_MS = 250;

/** Makes connections of MQTT clients' sockets, and keeps their time. */
export class MqttServer implements ProtocolServer {
  readonly sessions: Sessions;

  readonly #connections: Connections;
  readonly #handshakes: Handshakes;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(sessions: Sessions, connections: Connections) {
    this.sessions = sessions;
    this.#connections = connections;
    this.#handshakes = new Handshakes(sessions.store.broker);
  }

  /** Call it when all who may want a will are listening. */
  start(): void {
    this.#timer = setInterval(() => this.#tick(), TICK_MS);
    this.#tick();
    this.sessions.publishWills();
  }

  accept(socket: Socket, address: Omit<Peer, "id">, upgrade?: Upgrade): void {
    const peer = { id: this.#connections.nextId(), ...address };
    if (!this.#connections.hasRoom(this.#handshakes.size)) closeQuietly(socket);
    else if (upgrade) this.#handshakes.start(socket, peer, upgrade, this.open);
    else this.open(socket, peer);
  }

  readonly open = (socket: Socket, peer: Peer): Connection => {
    const connection = new MqttConnection(this.sessions, this.#connections, socket, peer);
    this.#connections.add(connection);
    return connection;
  };

  stats(): MqttStats {
    const { store, retained, byClientId, persistent } = this.sessions;
    let offlineSessions = 0, queued = 0;
    for (const { outlet, queue } of byClientId.values()) {
      if (!outlet) offlineSessions++;
      queued += queue?.ledger.unsettled ?? 0;
    }
    return {
      connections: byClientId.size - offlineSessions,
      sessions: persistent,
      offlineSessions,
      queued,
      queuedBytes: store.bytes,
      retained: retained.count,
      retainedBytes: retained.bytes,
      ...store.losses,
      diskError: store.journal?.failure?.message,
    };
  }

  /** Call it when input has stopped, while logs and the uplink still take the wills. */
  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#handshakes.close();
    this.sessions.publishWillsOfAll();
  }

  async close(): Promise<void> {
    await this.sessions.store.journal?.close();
  }

  /** Ticks are counted and not timed, so a relay that was itself held up blames no client. */
  #tick(): void {
    for (const connection of this.#connections.open) {
      if (connection instanceof MqttConnection) connection.checkKeepAlive(TICK_MS);
    }
    this.sessions.tick();
  }
}
