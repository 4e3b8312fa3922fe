import { NotAuthorized } from "../message/errors.ts";
import type { Broker } from "./broker.ts";
import type { Connection, Peer, Roster } from "./connection.ts";
import { PasswordChecker, RELOAD } from "./password_checker.ts";
import { Traffic } from "./settings.ts";
import { ANYONE, Users, type UserSettings } from "./users.ts";

const MAX_RECENT_CUT_OFFS = 20;
/** Cutting off a client that holds less would gain nothing. */
const MIN_OFFENCE_BYTES = 256 << 10;
/** Beyond the connection limit, so that a client can be told of that limit. */
const SPARE_SOCKETS = 256;

/** A slow consumer that was cut off. */
export interface CutOff {
  readonly cid: number;
  readonly name: string | undefined;
  readonly ip: string;
  readonly pendingBytes: number;
  readonly time: number;
}

/** All clients, whatever their protocol, and the users that they may log in as. */
export class Connections implements Roster {
  readonly open: Set<Connection> = new Set();
  /** The last few, oldest first. */
  readonly recentCutOffs: CutOff[] = [];
  /** Unset if anyone may connect. */
  users: Users | undefined;
  /** For the monitor. `reason` is what the client was told. */
  onClosed: ((connection: Connection, reason: string | undefined) => void) | undefined;

  readonly #broker: Broker;
  readonly #passwords = new PasswordChecker();
  readonly #pastTraffic = new Traffic();
  readonly #closing = new Set<Promise<void>>();
  readonly #pingTimer: ReturnType<typeof setInterval>;
  #subscriptionBytes = 0;
  #inputStopped = false;

  constructor(broker: Broker, users: readonly UserSettings[] | undefined) {
    const { limits, backpressure: { pool } } = this.#broker = broker;
    this.users = users && new Users(users, this.#passwords);
    this.#pingTimer = setInterval(() => {
      for (const connection of this.open) connection.checkAlive();
      pool.trim();
    }, limits.pingIntervalMs);
  }

  /** Gives a new connection its number. */
  nextId(): number {
    return ++this.#broker.counters.totalConnections;
  }

  add(connection: Connection): void {
    this.open.add(connection);
    // A handshake may end after the services that would take its input have shut down.
    if (this.#inputStopped) connection.stopInput();
    if (this.open.size <= this.#broker.limits.maxConnections) return;
    this.#countRefusal();
    connection.close("Maximum Connections Exceeded");
  }

  /** Whether a new socket may be served, if only to be refused, beside `others` in handshakes. */
  hasRoom(others: number): boolean {
    const { maxConnections } = this.#broker.limits;
    const hasRoom = this.open.size + others < maxConnections ||
      this.open.size + others + this.#closing.size < maxConnections + SPARE_SOCKETS;
    if (!hasRoom) this.#countRefusal();
    return hasRoom;
  }

  /** When all is taken, a client that holds much is refused, and gives way to one that holds little. */
  charge(connection: Connection, bytes: number): boolean {
    const maxBytes = this.#broker.limits.shares.subscriptionBytes;
    if (bytes > 0 && this.#subscriptionBytes + bytes > maxBytes) {
      const ownBytes = connection.subscriptionBytes + bytes;
      if (ownBytes < maxBytes / 16) {
        this.#cutOffLargest((each) => each.subscriptionBytes, 2 * ownBytes);
      }
      if (this.#subscriptionBytes + bytes > maxBytes) return false;
    }
    connection.subscriptionBytes += bytes;
    this.#subscriptionBytes += bytes;
    return true;
  }

  /** The last resort at the memory budget. */
  cutOffLargest(): void {
    this.#cutOffLargest(
      (each) => each.subscriptionBytes + each.outbox.pendingBytes,
      MIN_OFFENCE_BYTES,
    );
  }

  #cutOffLargest(sizeOf: (connection: Connection) => number, aboveBytes: number): void {
    const { counters, logger } = this.#broker;
    let worst: Connection | undefined, bytes = aboveBytes;
    for (const each of this.open) if (sizeOf(each) > bytes) bytes = sizeOf(worst = each);
    if (!worst) return;
    counters.memoryCutOffs++;
    logger.warn("Cut off the client that holds the most memory", {
      ...worst.logFields,
      bytes,
      limit: "memory",
    });
    worst.dropBacklogAndClose("Memory Limit Exceeded");
  }

  #countRefusal(): void {
    const { limits: { maxConnections }, counters, logger } = this.#broker;
    counters.refusedConnections++;
    logger.warn("Refused a client: too many connections", { maxConnections });
  }

  /** A client in the relay's own process has the relay itself in hand, so it needs no password. */
  usersFor(peer: Peer): Users | undefined {
    return peer.transport === "local" ? undefined : this.users;
  }

  /** Replaces the users. Each client goes on under its new permissions, or is closed. */
  async setUsers(settings: readonly UserSettings[] | undefined): Promise<void> {
    const users = this.users = settings && new Users(settings, this.#passwords);
    // Changed bcrypt hashes go last and one at a time, so that they hold up no other verdict.
    const { quick = [], slow = [] } = Object.groupBy(
      [...this.open].filter((connection) => connection.isAdmitted),
      ({ credentials = {} }) => users?.isSlowToJudge(credentials) ? "slow" : "quick",
    );
    for (const connection of [...quick, ...slow]) {
      const { peer, credentials = {} } = connection;
      if (connection.isClosing) continue;
      let user = this.usersFor(peer)
        ? users!.identify(credentials, RELOAD, peer.certificateNames)
        : ANYONE;
      if (user instanceof Promise) user = await user.catch(() => undefined);
      // A later reload judges them all anew.
      if (users !== this.users) break;
      if (user) connection.become(user);
      else if (!connection.isClosing) connection.fail(new NotAuthorized());
    }
  }

  /** Summed when asked, so that a message touches only its own connections' counts. */
  traffic(): Traffic {
    const total = new Traffic();
    total.add(this.#pastTraffic);
    for (const connection of this.open) total.add(connection.traffic);
    return total;
  }

  onCutOff({ peer: { id: cid, hostname: ip }, about, outbox: { pendingBytes } }: Connection): void {
    this.recentCutOffs.push({ cid, name: about?.name, ip, pendingBytes, time: Date.now() });
    if (this.recentCutOffs.length > MAX_RECENT_CUT_OFFS) this.recentCutOffs.shift();
  }

  onClosing(connection: Connection, reason: string | undefined, hungUp: Promise<void>): void {
    this.onClosed?.(connection, reason);
    this.open.delete(connection);
    this.#pastTraffic.add(connection.traffic);
    this.#closing.add(hungUp);
    hungUp.then(() => this.#closing.delete(hungUp));
  }

  /** Stops acting on input, and leaves the connections open for the answers still to come. */
  async stopInput(): Promise<void> {
    const { batches } = this.#broker;
    this.#inputStopped = true;
    for (const connection of this.open) connection.stopInput();
    await batches.finish();
  }

  /** Sends what is pending, and resolves when every connection is gone. */
  async close(): Promise<void> {
    clearInterval(this.#pingTimer);
    for (const connection of this.open) connection.close();
    this.#passwords.close();
    await Promise.all(this.#closing);
  }
}
