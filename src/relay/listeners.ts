import type { Logger } from "../core/logger.ts";
import { formatAddress, TcpListener } from "../io/transport/tcp.ts";
import type { Server } from "../protocols/nats/server.ts";
import type { Entrance } from "./entrances.ts";

const LOOPBACK_OF = new Map([["0.0.0.0", "127.0.0.1"], ["::", "::1"]]);

/** Where a program on this machine reaches a listener that is bound to `hostname`. */
export function localHostname(hostname: string): string {
  return LOOPBACK_OF.get(hostname) ?? hostname;
}

/** A port on which clients connect. */
export class ClientListener {
  /** Replaced by a reload, which only later clients notice. */
  entrance: Entrance;
  readonly #hostname: string;
  readonly #tcp: TcpListener;

  constructor(address: { hostname: string; port: number }, entrance: Entrance, logger: Logger) {
    this.entrance = entrance;
    this.#hostname = address.hostname;
    this.#tcp = new TcpListener(address.hostname, address.port, logger);
  }

  get port(): number {
    return this.#tcp.port;
  }

  /** For clients on this machine. */
  get url(): string {
    return this.#urlAt(localHostname(this.#hostname));
  }

  serve(server: Server): void {
    this.#tcp.accept((conn) => {
      const { transport, upgrade, checksCertificates: needsCertificate } = this.entrance;
      const { hostname, port } = conn.remoteAddr;
      server.accept(conn, { transport, hostname, port, needsCertificate }, upgrade);
    });
    server.logger.info("Listening", { url: this.#urlAt(this.#hostname) });
    this.warnIfOpen(server);
  }

  warnIfOpen({ users, logger }: Server): void {
    if (users || this.entrance.checksCertificates || this.#tcp.isLoopback) return;
    logger.warn("Anyone who can reach this address may publish and subscribe. Set auth", {
      url: this.#urlAt(this.#hostname),
    });
  }

  close(): Promise<void> {
    return this.#tcp.close();
  }

  #urlAt(hostname: string): string {
    const { transport } = this.entrance;
    return `${transport === "tcp" ? "nats" : transport}://${formatAddress(hostname, this.port)}`;
  }
}
