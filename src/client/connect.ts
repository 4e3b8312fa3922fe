import type { Socket } from "../io/transport/socket.ts";
import { SkerryClient } from "./client.ts";
import { type Endpoint, toEndpoints } from "./dial.ts";
import { Dispatcher } from "./dispatcher.ts";
import { type Settings, toSettings } from "./settings.ts";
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
 * @param servers A URL, several separated by commas, or a list. A URL may hold credentials,
 * and starts with `nats://`, `tls://`, `ws://` or `wss://`.
 */
export async function connect(
  servers: string | readonly string[] = "nats://127.0.0.1:4222",
  options: ConnectOptions = {},
): Promise<Client> {
  const settings = toSettings(options);
  return await open(toEndpoints(servers, settings.tls), settings);
}

/** Connects over the sockets that `dial` makes, such as in-memory pipes. */
export async function connectWith(
  dial: () => Promise<Socket>,
  options: ConnectOptions = {},
): Promise<Client> {
  return await open([{ name: "the relay", dial }], toSettings(options));
}

async function open(endpoints: readonly Endpoint[], settings: Settings): Promise<Client> {
  const dispatcher = new Dispatcher(endpoints, settings);
  await dispatcher.sender.start();
  return new SkerryClient(dispatcher, settings.closeTimeoutMs);
}
