import { Users, type UserSettings } from "../../core/broker/auth.ts";
import { Backpressure } from "../../core/broker/backpressure.ts";
import { EnvelopeRouter } from "../../core/broker/envelope_router.ts";
import { InputBudget } from "../../core/broker/input_budget.ts";
import { PasswordChecker } from "../../core/broker/password_checker.ts";
import { Counters, type Limits, Traffic } from "../../core/broker/settings.ts";
import type { Logger } from "../../core/logger.ts";
import { ENVELOPE_VERSION } from "../../core/message/batch/format.ts";
import { utf8Encoder } from "../../core/message/text.ts";
import type { Registry } from "../../core/registry/registry.ts";
import { closeQuietly, type Socket } from "../../io/transport/socket.ts";
import { Burst } from "./burst.ts";
import { Connection, type Peer } from "./connection.ts";
import { logAllInAgain } from "./login.ts";
import { type Upgrade, Upgrades } from "./upgrades.ts";
import { NATS_VERSION, type ServerInfo, VERSION } from "./wire/handshake.ts";

/** Beyond the connection limit, so that a client can be told of that limit over TLS too. */
const SPARE_HANDSHAKES = 16;

/** However little may wait to go out, this much may be on its way in. */
const MIN_INPUT_BYTES = 16 << 20;

const MAX_RECENT_CUT_OFFS = 20;

interface ServerSettings {
  readonly name: string | undefined;
  readonly hostname: string;
  readonly port: number;
  readonly limits: Limits;
  readonly users: readonly UserSettings[] | undefined;
}

/** What is known of a client before it has said anything. */
export interface Greeting {
  readonly id: number;
  readonly peer: Peer;
  /** What it must sign to log in with an nkey. */
  readonly nonce: string | undefined;
}

/** A slow consumer that was cut off. */
export interface CutOff {
  readonly cid: number;
  readonly name: string | undefined;
  readonly ip: string;
  readonly pendingBytes: number;
  readonly time: number;
}

/** All client connections, whatever their transport, and what they share. */
export class Server {
  readonly id: string = crypto.randomUUID().replaceAll("-", "").toUpperCase();
  readonly registry: Registry;
  readonly logger: Logger;
  readonly limits: Limits;
  readonly counters: Counters = new Counters();
  readonly connections: Set<Connection> = new Set();
  /** The last few, oldest first. */
  readonly recentCutOffs: CutOff[] = [];
  readonly backpressure: Backpressure;
  readonly inputBudget: InputBudget;
  /** One serves all, since a run never outlasts its chunk. */
  readonly burst: Burst;
  readonly envelopes: EnvelopeRouter;
  /** Unset if anyone may connect. */
  users: Users | undefined;
  /** What INFO claims. The features that clients choose by it are the hub's, if there is one. */
  natsVersion: string = NATS_VERSION;
  /** For the monitor. `error` is what the client was told. */
  onClosed: ((connection: Connection, error: string | undefined) => void) | undefined;

  readonly #passwords = new PasswordChecker();
  readonly #upgrades = new Upgrades(this);
  readonly #settings: ServerSettings;
  readonly #pastTraffic = new Traffic();
  readonly #closing = new Set<Promise<void>>();
  readonly #pingTimer: ReturnType<typeof setInterval>;
  #inputStopped = false;

  constructor(settings: ServerSettings, registry: Registry, logger: Logger) {
    this.#settings = settings;
    this.registry = registry;
    this.logger = logger;
    this.limits = settings.limits;
    this.users = settings.users && new Users(settings.users, this.#passwords);
    this.backpressure = new Backpressure(this.limits, this.counters);
    this.inputBudget = new InputBudget(Math.max(this.limits.maxTotalPending / 2, MIN_INPUT_BYTES));
    this.burst = new Burst(this.limits);
    this.envelopes = new EnvelopeRouter(registry, this.counters);
    this.#pingTimer = setInterval(() => {
      for (const connection of this.connections) connection.ping();
      this.backpressure.pool.trim();
    }, this.limits.pingIntervalMs);
  }

  get name(): string {
    return this.#settings.name ?? this.id;
  }

  accept(socket: Socket, peer: Peer, upgrade?: Upgrade): void {
    const nonce = this.users?.needsNonce ? crypto.randomUUID() : undefined;
    const greeting = { id: ++this.counters.totalConnections, peer, nonce };
    if (!upgrade) this.open(socket, greeting, true);
    else if (this.#upgrades.size < this.limits.maxConnections + SPARE_HANDSHAKES) {
      this.#upgrades.start(socket, greeting, upgrade);
    } else {
      this.#countRefusal();
      closeQuietly(socket);
    }
  }

  /** Begins the NATS protocol on a socket whose handshake, if it needed one, is done. */
  open(socket: Socket, greeting: Greeting, sendsInfo: boolean): Connection {
    const connection = new Connection(this, socket, greeting);
    this.connections.add(connection);
    // A handshake may end after the parts that would serve its input have shut down.
    if (this.#inputStopped) connection.stopInput();
    if (sendsInfo) {
      const info = this.infoLine(greeting);
      connection.outbox.reserve(info.length).putBytes(info);
    }
    if (this.connections.size > this.limits.maxConnections) {
      this.#countRefusal();
      connection.close("Maximum Connections Exceeded");
    }
    return connection;
  }

  /** A client in the relay's own process has the relay itself in hand, so it needs no password. */
  usersFor({ peer }: Greeting): Users | undefined {
    return peer.transport === "local" ? undefined : this.users;
  }

  /** Replaces the users. Each client goes on under its new permissions, or is closed. */
  setUsers(users: readonly UserSettings[] | undefined): Promise<void> {
    this.users = users && new Users(users, this.#passwords);
    return logAllInAgain(this);
  }

  infoLine(greeting: Greeting): Uint8Array {
    const info: ServerInfo = {
      server_id: this.id,
      server_name: this.name,
      version: this.natsVersion,
      go: `deno${Deno.version.deno}`,
      host: this.#settings.hostname,
      port: this.#settings.port,
      proto: 1,
      headers: true,
      max_payload: this.limits.maxPayload,
      client_id: greeting.id,
      client_ip: greeting.peer.hostname,
      auth_required: this.usersFor(greeting) && true,
      tls_required: greeting.peer.transport === "tls" || undefined,
      tls_verify: greeting.peer.needsCertificate || undefined,
      nonce: greeting.nonce,
      skerry_version: VERSION,
      skerry_envelope: ENVELOPE_VERSION,
    };
    return utf8Encoder.encode(`INFO ${JSON.stringify(info)}\r\n`);
  }

  /** Summed when asked, so that a message touches only its own connections' counts. */
  traffic(): Traffic {
    const total = new Traffic();
    total.add(this.#pastTraffic);
    for (const connection of this.connections) total.add(connection.traffic);
    return total;
  }

  onCutOff({ greeting, request, outbox: { pendingBytes } }: Connection): void {
    const { id: cid, peer: { hostname: ip } } = greeting;
    this.counters.slowConsumers++;
    this.recentCutOffs.push({ cid, name: request?.name, ip, pendingBytes, time: Date.now() });
    if (this.recentCutOffs.length > MAX_RECENT_CUT_OFFS) this.recentCutOffs.shift();
  }

  onClosing(connection: Connection, hungUp: Promise<void>): void {
    this.connections.delete(connection);
    this.#pastTraffic.add(connection.traffic);
    this.#closing.add(hungUp);
    hungUp.then(() => this.#closing.delete(hungUp));
  }

  /** Stops acting on input, and leaves the connections open for the answers still to come. */
  async stopInput(): Promise<void> {
    this.#inputStopped = true;
    for (const connection of this.connections) connection.stopInput();
    await this.envelopes.finish();
  }

  /** Sends what is pending, and resolves when every connection is gone. */
  async close(): Promise<void> {
    clearInterval(this.#pingTimer);
    await this.#upgrades.close();
    for (const connection of this.connections) connection.close();
    this.#passwords.close();
    await Promise.all(this.#closing);
  }

  #countRefusal(): void {
    const { maxConnections } = this.limits;
    this.counters.refusedConnections++;
    this.logger.warn("Refused a client: too many connections", { maxConnections });
  }
}
