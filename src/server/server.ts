import { ENVELOPE_VERSION } from "../batch/format.ts";
import { type ServerInfo, VERSION } from "../protocol/handshake.ts";
import type { Logger } from "../protocol/logger.ts";
import type { Registry } from "../registry/registry.ts";
import type { Socket } from "../transport/socket.ts";
import type { AuthSettings } from "./auth.ts";
import { Backpressure } from "./backpressure.ts";
import { Connection, type Peer } from "./connection.ts";
import { EnvelopeRouter } from "./envelope_router.ts";
import { Counters, type Limits, Traffic } from "./settings.ts";

/** Stock clients switch features on by this, so it names the protocol level, not our release. */
const NATS_VERSION = "2.9.10";

export interface ServerSettings {
  readonly name: string | undefined;
  readonly hostname: string;
  readonly port: number;
  readonly limits: Limits;
  readonly auth: AuthSettings | undefined;
}

/** All client connections, whatever their transport, and what they share. */
export class Server {
  readonly id: string = crypto.randomUUID().replaceAll("-", "").toUpperCase();
  readonly registry: Registry;
  readonly logger: Logger;
  readonly limits: Limits;
  readonly auth: AuthSettings | undefined;
  readonly counters: Counters = new Counters();
  readonly connections: Set<Connection> = new Set();
  readonly backpressure: Backpressure;
  readonly envelopes: EnvelopeRouter;

  readonly #settings: ServerSettings;
  readonly #pastTraffic = new Traffic();
  readonly #closing = new Set<Promise<void>>();
  readonly #pingTimer: ReturnType<typeof setInterval>;

  constructor(settings: ServerSettings, registry: Registry, logger: Logger) {
    this.#settings = settings;
    this.registry = registry;
    this.logger = logger;
    this.limits = settings.limits;
    this.auth = settings.auth;
    this.backpressure = new Backpressure(this.limits, this.counters);
    this.envelopes = new EnvelopeRouter(registry, this.counters);
    this.#pingTimer = setInterval(() => {
      for (const connection of this.connections) connection.ping();
      this.backpressure.pool.trim();
    }, this.limits.pingIntervalMs);
  }

  get name(): string {
    return this.#settings.name ?? this.id;
  }

  accept(socket: Socket, peer: Peer): void {
    const connection = new Connection(this, ++this.counters.totalConnections, socket, peer);
    this.connections.add(connection);
    const { maxConnections } = this.limits;
    if (this.connections.size > maxConnections) {
      this.counters.refusedConnections++;
      this.logger.warn("Refused a client: too many connections", { maxConnections });
      connection.close("Maximum Connections Exceeded");
    }
  }

  info(connection: Connection): ServerInfo {
    return {
      server_id: this.id,
      server_name: this.name,
      version: NATS_VERSION,
      go: `deno${Deno.version.deno}`,
      host: this.#settings.hostname,
      port: this.#settings.port,
      proto: 1,
      headers: true,
      max_payload: this.limits.maxPayload,
      client_id: connection.id,
      client_ip: connection.peer.hostname,
      auth_required: connection.needsAuth || undefined,
      skerry_version: VERSION,
      skerry_envelope: ENVELOPE_VERSION,
    };
  }

  /** Summed when asked, so that a message touches only its own connections' counts. */
  traffic(): Traffic {
    const total = new Traffic();
    total.add(this.#pastTraffic);
    for (const connection of this.connections) total.add(connection.traffic);
    return total;
  }

  onClosing(connection: Connection, hungUp: Promise<void>): void {
    this.connections.delete(connection);
    this.#pastTraffic.add(connection.traffic);
    this.#closing.add(hungUp);
    hungUp.then(() => this.#closing.delete(hungUp));
  }

  /** Stops acting on input, and leaves the connections open for the answers still to come. */
  stopInput(): void {
    for (const connection of this.connections) connection.stopInput();
  }

  /** Sends what is pending, and resolves when every connection is gone. */
  async close(): Promise<void> {
    clearInterval(this.#pingTimer);
    for (const connection of this.connections) connection.close();
    await Promise.all(this.#closing);
  }
}
