import type { Broker } from "../../core/broker/broker.ts";
import type { Connections } from "../../core/broker/connections.ts";
import { closeQuietly, type Socket } from "../../io/transport/socket.ts";
import { Handshakes, type ProtocolServer, type Upgrade } from "../handshakes.ts";
import { HttpSocket } from "./http_socket.ts";
import type { Address, RestServer } from "./server.ts";

/** Speaks HTTP on the sockets of the relay's own port, and bounds how many there are. */
export class RestListener implements ProtocolServer {
  readonly #server: RestServer;
  readonly #broker: Broker;
  readonly #connections: Connections;
  readonly #handshakes: Handshakes;
  readonly #sockets = new Set<HttpSocket>();
  /** The sockets whose request is among the relay's connections, and so is counted there. */
  #busy = 0;

  constructor(server: RestServer, broker: Broker, connections: Connections) {
    this.#server = server;
    this.#broker = broker;
    this.#connections = connections;
    this.#handshakes = new Handshakes(broker);
  }

  accept(socket: Socket, address: Address, upgrade?: Upgrade): void {
    const idle = this.#sockets.size - this.#busy;
    if (!this.#connections.hasRoom(idle + this.#handshakes.size)) closeQuietly(socket);
    else if (!upgrade) this.#open(socket, address);
    else this.#handshakes.start(socket, address, upgrade, (...ready) => this.#open(...ready));
  }

  /** Call when the connections have closed. The responses that are under way may finish. */
  async close(): Promise<void> {
    await this.#handshakes.close();
    await Promise.all([...this.#sockets].map((socket) => socket.finish()));
  }

  #open(socket: Socket, address: Address): HttpSocket {
    const onOpen = (closed: AbortSignal): void => {
      this.#busy++;
      closed.addEventListener("abort", () => this.#busy--);
    };
    const answer = (request: Request, signal: AbortSignal): Promise<Response> =>
      this.#server.fetch(request, { address, signal, onOpen });
    const http = new HttpSocket(socket, this.#broker.limits, answer);
    this.#sockets.add(http);
    http.closed.then(() => this.#sockets.delete(http));
    return http;
  }
}
