// Runs one test against everything that the client talks to.
import { connect, RelayError, startRelay } from "../../mod.ts";
import { connectWith } from "../../src/client/connect.ts";
import { dialTcp } from "../../src/io/transport/tcp.ts";
import { assertEquals, assertRejects, assertThrows } from "../support/assert.ts";
import { natsTest, startNatsServer } from "../support/nats_server.ts";

export const QUIET = { level: "off" };

/** `kind` is "relay", "in-process" or "nats-server". Clients from its `connect` end with it. */
export async function startServer(kind, { port = 0, auth = undefined } = {}) {
  const flags = Object.entries(auth ?? {})
    .flatMap((
      [key, value],
    ) => [{ token: "--auth", user: "--user", password: "--pass" }[key], value]);
  const server = kind === "nats-server"
    ? await startNatsServer({ port: port || -1, args: flags })
    : await startRelay({ port, auth, logging: QUIET });
  const clients = [], errors = [];
  const stop = () => server[Symbol.asyncDispose]();
  return {
    kind,
    url: server.url,
    port: server.port,
    /** What the clients' `onError` got. A test takes out those it expects. */
    errors,
    stop,
    async connect(options = {}) {
      options = { onError: (error) => errors.push(error), ...options };
      const client = kind === "in-process"
        ? await server.connect(options)
        : await connect(server.url, options);
      clients.push(client);
      return client;
    },
    async [Symbol.asyncDispose]() {
      await Promise.allSettled(clients.map((client) => client.close()));
      await stop();
      assertEquals(errors, []);
    },
  };
}

function testOn(kinds, name, run, options) {
  for (const kind of kinds) {
    (kind === "nats-server" ? natsTest : Deno.test)(`${name} [${kind}]`, async () => {
      await using server = await startServer(kind, options);
      await run(server);
    });
  }
}

export function testEverywhere(name, run) {
  testOn(["relay", "in-process", "nats-server"], name, run);
}

/** For what needs a socket that can be watched or broken. */
export function testOverTcp(name, run, options = {}) {
  testOn(["relay", "nats-server"], name, run, options);
}

/** A client whose writes go through `write(conn, bytes)`. */
export function connectThrough(port, write, options = {}) {
  return connectWith(async () => {
    const conn = await dialTcp("127.0.0.1", port);
    return {
      read: (buffer) => conn.read(buffer),
      write: (bytes) => write(conn, bytes),
      closeWrite: () => conn.closeWrite(),
      close: () => conn.close(),
    };
  }, options);
}

/** Subscribes, and gives the array that fills with the messages. */
export async function gather(client, subject, options = {}) {
  const messages = [];
  client.subscribe(subject, (message) => messages.push(message), options);
  await client.flush();
  return messages;
}

/** After this, all that the first client has published has reached the others. */
export async function settle(...clients) {
  for (const client of clients) await client.flush();
}

export const texts = (messages) => messages.map((message) => message.text());
export const numbers = (count) => Array.from({ length: count }, (_, i) => `${i}`);
export const codes = (errors) => errors.splice(0).map((error) => error.code);

export function throwsCode(run, code) {
  assertEquals(assertThrows(run, RelayError).code, code);
}

export async function rejectsCode(promise, code) {
  const error = await assertRejects(() => promise, RelayError);
  assertEquals(error.code, code, error.message);
  return error;
}
