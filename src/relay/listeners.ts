import type { Logger } from "../core/logger.ts";
import { formatAddress, TcpListener } from "../io/transport/tcp.ts";
import type { ProtocolServer } from "../protocols/handshakes.ts";
import type { Transport } from "./transports.ts";

const LOOPBACK_OF = new Map([["0.0.0.0", "127.0.0.1"], ["::", "::1"]]);

/** Where a program on this machine reaches a listener that is bound to `hostname`. */
export function localHostname(hostname: string): string {
  return LOOPBACK_OF.get(hostname) ?? hostname;
}

/** A port on which clients connect. */
export class ClientListener {
  /** Replaced by a reload, which only later clients notice. */
  transport: Transport;
  readonly #hostname: string;
  readonly #tcp: TcpListener;
  readonly #logger: Logger;

  constructor(address: { hostname: string; port: number }, transport: Transport, logger: Logger) {
    this.transport = transport;
    this.#hostname = address.hostname;
    this.#logger = logger;
    this.#tcp = new TcpListener(address.hostname, address.port, logger);
  }

  get port(): number {
    return this.#tcp.port;
  }

  /** For clients on this machine. */
  get url(): string {
    return this.#urlAt(localHostname(this.#hostname));
  }

  serve(server: ProtocolServer): void {
    this.#tcp.accept((conn) => {
      const { name: transport, upgrade, checksCertificates: needsCertificate } = this.transport;
      const { hostname, port } = conn.remoteAddr;
      server.accept(conn, { transport, hostname, port, needsCertificate }, upgrade);
    });
    this.#logger.info("Listening", { url: this.#urlAt(this.#hostname) });
  }

  /** For a relay that lets anyone do everything. */
  warnIfOpen(): void {
    if (this.transport.checksCertificates || this.#tcp.isLoopback) return;
    this.#logger.warn("Anyone who can reach this address may publish and subscribe. Set auth", {
      url: this.#urlAt(this.#hostname),
    });
  }

  close(): Promise<void> {
    return this.#tcp.close();
  }

  #urlAt(hostname: string): string {
    return `${this.transport.scheme}://${formatAddress(hostname, this.port)}`;
  }
}
