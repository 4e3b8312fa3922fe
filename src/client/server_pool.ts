import { describe, RelayError } from "../core/message/errors.ts";
import { pause } from "../core/time/waiting.ts";
import { Backoff, jittered } from "../io/transport/backoff.ts";
import { DialFailure, NotNats } from "../io/transport/dial_failure.ts";
import { FileError } from "../io/transport/option_file.ts";
import { loadCreds } from "../protocols/nats/dialing/login.ts";
import { cannotConnect, type Endpoint } from "./dial.ts";
import { type ConnectionListener, ServerConnection } from "./server_connection.ts";
import type { Settings } from "./settings.ts";

const ADVICE = "Check that a server runs there, and that this is its client port";

/** Makes connections: takes the servers in turn, and backs off between rounds. */
export class ServerPool {
  readonly #endpoints: readonly Endpoint[];
  readonly #settings: Settings;
  readonly #listener: ConnectionListener;
  readonly #stop: AbortSignal;
  readonly #backoff: Backoff;
  #next = 0;
  #connectedAt = 0;

  constructor(
    endpoints: readonly Endpoint[],
    settings: Settings,
    listener: ConnectionListener,
    stop: AbortSignal,
  ) {
    this.#endpoints = endpoints;
    this.#settings = settings;
    this.#listener = listener;
    this.#stop = stop;
    this.#backoff = new Backoff(settings.reconnectDelayMs, settings.maxReconnectDelayMs);
  }

  /** Tries each server once, and rejects with what they all said. */
  async connect(): Promise<ServerConnection> {
    const failures: RelayError[] = [];
    while (failures.length < this.#endpoints.length) {
      this.#stop.throwIfAborted();
      try {
        const connection = await this.#open(this.#endpoints[this.#next++ % this.#endpoints.length]);
        this.#connectedAt = performance.now();
        return connection;
      } catch (error) {
        failures.push(error as RelayError);
      }
    }
    if (failures.length === 1) throw failures[0];
    const worst = failures.find((failure) => failure.code === "auth_failed") ?? failures[0];
    throw new RelayError(worst.code, failures.map(describe).join("; "), { cause: worst });
  }

  /** Rejects only when it is stopped or out of attempts. `onFailure` hears of the other rounds. */
  async reconnect(onFailure: (error: RelayError) => void): Promise<ServerConnection> {
    const { maxReconnectDelayMs, maxReconnectAttempts } = this.#settings;
    // A server that accepts and then hangs up at once must not be hammered.
    const wasSteady = performance.now() - this.#connectedAt > maxReconnectDelayMs;
    if (wasSteady) this.#backoff.reset();
    for (let attempt = 1;; attempt++) {
      await pause(jittered(this.#backoff.nextMs()), this.#stop);
      try {
        return await this.connect();
      } catch (error) {
        if (this.#stop.aborted || attempt >= maxReconnectAttempts) throw error;
        onFailure(error as RelayError);
      }
    }
  }

  async #open(endpoint: Endpoint): Promise<ServerConnection> {
    const { connectTimeoutMs } = this.#settings, attempt = new AbortController();
    let connection: ServerConnection | undefined;
    const giveUp = (): void => {
      const why = `no NATS handshake within ${connectTimeoutMs} ms. ${ADVICE}`;
      attempt.abort(cannotConnect(endpoint, why));
      connection?.destroy(attempt.signal.reason);
    };
    const timer = setTimeout(giveUp, connectTimeoutMs);
    this.#stop.addEventListener("abort", giveUp);
    try {
      const settings = await loadCreds({ ...this.#settings, ...endpoint.login });
      const socket = await endpoint.dial(attempt.signal);
      connection = new ServerConnection(socket, endpoint, settings, this.#listener);
      if (attempt.signal.aborted) giveUp();
      await connection.accepted;
      return connection;
    } catch (error) {
      await connection?.ended;
      if (attempt.signal.aborted) throw attempt.signal.reason;
      const code = error instanceof RelayError ? error.code : undefined;
      if (code === "auth_failed" || code === "connect_failed") throw error;
      // A connection gives what broke it as the cause.
      const reason = (connection && (error as Error).cause) ?? error;
      const hasRemedy = reason instanceof FileError ||
        (reason instanceof DialFailure && !(reason instanceof NotNats));
      const why = hasRemedy ? reason.message : `${describe(error)}. ${ADVICE}`;
      throw cannotConnect(endpoint, why, error);
    } finally {
      clearTimeout(timer);
      this.#stop.removeEventListener("abort", giveUp);
    }
  }
}
