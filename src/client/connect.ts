import type { Socket } from "../transport/socket.ts";
import { SkerryClient } from "./client.ts";
import { type Endpoint, toEndpoints } from "./dial.ts";
import { Dispatcher } from "./dispatcher.ts";
import { toSettings } from "./settings.ts";
import type { Client, ConnectOptions } from "./types.ts";

/**
 * Connects to the first of `servers` that accepts, a Skerry relay or any NATS server. It rejects at
 * once if none does. From then on the client reconnects by itself.
 *
 * @example
 * ```ts
 * import { connect, startRelay } from "@skerry/relay";
 *
 * await using relay = await startRelay({ port: 0 });
 * await using client = await connect(relay.url);
 *
 * using _service = client.subscribe("greet", (m) => m.respond(`Hello, ${m.text()}`));
 * console.log((await client.request("greet", "world")).text());
 * ```
 *
 * @param servers A URL, several separated by commas, or a list. A URL may hold credentials.
 */
export async function connect(
  servers: string | readonly string[] = "nats://127.0.0.1:4222",
  options: ConnectOptions = {},
): Promise<Client> {
  return await open(toEndpoints(servers), options);
}

/** Connects over the sockets that `dial` makes, such as in-memory pipes. */
export function connectWith(
  dial: () => Promise<Socket>,
  options: ConnectOptions = {},
): Promise<Client> {
  return open([{ name: "the relay", dial }], options);
}

async function open(endpoints: readonly Endpoint[], options: ConnectOptions): Promise<Client> {
  const settings = toSettings(options), dispatcher = new Dispatcher(endpoints, settings);
  await dispatcher.session.start();
  return new SkerryClient(dispatcher, settings.closeTimeoutMs);
}
