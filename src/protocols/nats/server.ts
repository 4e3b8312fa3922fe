import type { Broker } from "../../core/broker/broker.ts";
import type { Peer } from "../../core/broker/connection.ts";
import type { Connections } from "../../core/broker/connections.ts";
import { ENVELOPE_VERSION } from "../../core/message/batch/format.ts";
import { utf8Encoder } from "../../core/message/text.ts";
import { closeQuietly, type Socket, writeAll } from "../../io/transport/socket.ts";
import { Handshakes, type Open, type ProtocolServer, type Upgrade } from "../handshakes.ts";
import { NatsConnection, type NatsPeer } from "./connection.ts";
import { NATS_VERSION, type ServerInfo, VERSION } from "./wire/handshake.ts";

interface Identity {
  readonly name: string | undefined;
  readonly hostname: string;
  readonly port: number;
}

/** Greets NATS clients, whatever their transport, and makes connections of them. */
export class NatsServer implements ProtocolServer {
  readonly id: string = crypto.randomUUID().replaceAll("-", "").toUpperCase();
  /** What INFO claims. The features that clients choose by it are the hub's, if there is one. */
  version: string = NATS_VERSION;
  /** What a JetStream of the relay's own adds to INFO, and changes there. */
  features: Partial<ServerInfo> | undefined;
  /** The other protocols on the WebSocket listener, by the subprotocol that asks for each. */
  readonly subprotocols: Map<string | undefined, Open> = new Map();

  readonly #identity: Identity;
  readonly #broker: Broker;
  readonly #connections: Connections;
  readonly #handshakes: Handshakes;

  constructor(identity: Identity, broker: Broker, connections: Connections) {
    this.#identity = identity;
    this.#broker = broker;
    this.#connections = connections;
    this.#handshakes = new Handshakes(broker);
  }

  accept(socket: Socket, address: Omit<Peer, "id">, upgrade?: Upgrade): void {
    const nonce = this.#connections.users?.needsNonce ? crypto.randomUUID() : undefined;
    const peer = { id: this.#connections.nextId(), ...address, nonce };
    if (!this.#connections.hasRoom(this.#handshakes.size)) return closeQuietly(socket);
    if (!upgrade) return void this.#open(socket, peer, true);
    const { infoFirst } = upgrade;
    const run = async (socket: Socket): Promise<Socket> => {
      if (infoFirst) await writeAll(socket, this.#infoLine(peer));
      return await upgrade.run(socket);
    };
    this.#handshakes.start(socket, peer, { run }, (socket, peer) => {
      const other = this.subprotocols.get(socket.subprotocol);
      return other ? other(socket, peer) : this.#open(socket, peer, !infoFirst);
    });
  }

  /** Ends the handshakes that are under way. */
  close(): Promise<void> {
    return this.#handshakes.close();
  }

  #open(socket: Socket, peer: NatsPeer, sendsInfo: boolean): NatsConnection {
    const connection = new NatsConnection(this.#broker, this.#connections, socket, peer);
    if (sendsInfo) {
      const info = this.#infoLine(peer);
      connection.outbox.reserve(info.length).putBytes(info);
    }
    this.#connections.add(connection);
    return connection;
  }

  #infoLine(peer: NatsPeer): Uint8Array {
    const { name = this.id, hostname, port } = this.#identity, { limits } = this.#broker;
    const info: ServerInfo = {
      server_id: this.id,
      server_name: name,
      version: this.version,
      go: `deno${Deno.version.deno}`,
      host: hostname,
      port,
      proto: 1,
      headers: true,
      max_payload: limits.maxPayload,
      client_id: peer.id,
      client_ip: peer.hostname,
      auth_required: this.#connections.usersFor(peer) && true,
      tls_required: peer.transport === "tls" || undefined,
      tls_verify: peer.needsCertificate || undefined,
      nonce: peer.nonce,
      skerry_version: VERSION,
      skerry_envelope: ENVELOPE_VERSION,
      ...this.features,
    };
    return utf8Encoder.encode(`INFO ${JSON.stringify(info)}\r\n`);
  }
}
