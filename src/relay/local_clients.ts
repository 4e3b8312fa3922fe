import type { Client, ConnectOptions } from "../client/types.ts";
import { RelayError } from "../core/message/errors.ts";
import { createPipe } from "../io/transport/pipe.ts";
import type { Socket } from "../io/transport/socket.ts";
import type { NatsServer } from "../protocols/nats/server.ts";

/** The clients in the relay's own process: ordinary ones, over an in-memory pipe. */
export class LocalClients {
  readonly #server: NatsServer;
  readonly #clients = new Set<Client>();
  #closed = false;

  constructor(server: NatsServer) {
    this.#server = server;
  }

  async connect(options?: ConnectOptions): Promise<Client> {
    const { connectWith } = await import("../client/connect.ts");
    this.#refuseIfClosed();
    const client = await connectWith(() => this.#dial(), options ?? {});
    const forget = (): boolean => this.#clients.delete(client);
    this.#clients.add(client);
    client.closed.then(forget, forget);
    if (this.#closed) await client.close();
    this.#refuseIfClosed();
    return client;
  }

  /** What they have published reaches the relay first. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled([...this.#clients].map((client) => client.close()));
  }

  #dial(): Promise<Socket> {
    this.#refuseIfClosed();
    const [near, far] = createPipe();
    this.#server.accept(far, { transport: "local", hostname: "local", port: 0 });
    return Promise.resolve(near);
  }

  #refuseIfClosed(): void {
    if (this.#closed) throw new RelayError("closed", "The relay is closed. Start a new one");
  }
}
