// Throughput over TLS and WebSocket, on Skerry and on nats-server, with every delivery checked.
import { Buffer } from "node:buffer";
import { parseArgs } from "node:util";
import { toEndpoints } from "../src/client/dial.ts";
import { closeQuietly, type Socket, writeAll } from "../src/io/transport/socket.ts";
import { makeCertificates } from "../tests/support/certificates.ts";
import { freePort } from "../tests/support/processes.ts";
import { Frames, Ledger } from "./compare/wire.ts";
import { positive, printComparison, printRow } from "./support/report.ts";
import { HOSTNAME, type ServerProcess, SKERRY, startServer } from "./support/servers.ts";

const WRITE_BYTES = 256 << 10, WINDOW_WRITES = 8, MAX_MESSAGES = 200_000_000;
const WARM_UP_SHARE = 0.3, GRACE_MS = 10_000, LF = 10, M = 77;

const { values: flags } = parseArgs({
  args: Deno.args,
  options: {
    peer: { type: "string", default: "nats-server" },
    only: { type: "string", default: "tls,ws,wss" },
    sizes: { type: "string", default: "128,1024" },
    rounds: { type: "string", default: "1" },
    seconds: { type: "string", default: "1.5" },
  },
});
const rounds = positive("rounds", flags.rounds), seconds = positive("seconds", flags.seconds);
const sizes = flags.sizes.split(",").map((size) => Math.max(8, positive("sizes", size)));

await using pki = await makeCertificates();

/** The command for a server whose `transport` is on `port`, unless that is TLS on the main one. */
async function commandFor(isSkerry: boolean, transport: string, port: number): Promise<string[]> {
  const { certFile, keyFile } = pki.server, file = `${pki.path}/config`;
  const tls = isSkerry ? { certFile, keyFile } : { cert_file: certFile, key_file: keyFile };
  const plain = isSkerry ? {} : { no_tls: true }, host = isSkerry ? "hostname" : "host";
  const websocket = { [host]: HOSTNAME, port, ...transport === "wss" ? { tls } : plain };
  const config = transport === "tls" ? { tls } : { websocket };
  await Deno.writeTextFile(file, JSON.stringify(config, null, 1));
  const program = isSkerry
    ? SKERRY.map((word) => word === "--allow-net" ? "-A" : word)
    : [flags.peer];
  return [...program, "--config", file];
}

async function open(url: string, commands: string, stack: DisposableStack): Promise<Socket> {
  const tls = url.startsWith("ws:") ? undefined : { caFile: pki.caFile };
  const dialed = await toEndpoints(url, tls)[0].dial(new AbortController().signal);
  const socket = stack.adopt(dialed, closeQuietly), buffer = Buffer.alloc(4096);
  await writeAll(socket, Buffer.from(`CONNECT {"verbose":false}\r\n${commands}PING\r\n`));
  for (let heard = ""; !heard.includes("PONG\r\n") || !heard.endsWith("\n");) {
    const count = await socket.read(buffer);
    if (!count) throw new Error(`The server hung up after ${JSON.stringify(heard)}`);
    heard += buffer.toString("latin1", 0, count);
  }
  return socket;
}

/** One publisher and one subscriber. Gives deliveries per second, and per second of server CPU. */
async function runFlow(server: ServerProcess, url: string, size: number): Promise<number[]> {
  using stack = new DisposableStack();
  const subscriber = await open(url, "SUB load.00000 1\r\n", stack);
  const publisher = await open(url, "", stack);
  // Closing the sockets fails whatever waits on them.
  stack.adopt(setTimeout(() => stack.dispose(), 2000 * seconds + GRACE_MS), clearTimeout);
  const perWrite = Math.ceil(WRITE_BYTES / size), ledger = new Ledger(1);
  const outgoing = new Frames("PUB", perWrite, 1, size), incoming = new Frames("MSG", 1, 1, size);
  const buffer = Buffer.alloc(2 * WRITE_BYTES + size), words = new DataView(buffer.buffer);
  let sent = 0, delivered = 0, kept = 0;

  async function receive(): Promise<void> {
    const count = await subscriber.read(buffer.subarray(kept));
    if (!count) throw new Error("Some messages never arrived");
    const end = kept + count;
    let at = 0;
    while (at < end) {
      if (buffer[at] === M) {
        if (at + incoming.frameBytes > end) break;
        incoming.check(words, at, ledger);
        at += incoming.frameBytes;
        delivered++;
      } else {
        const next = buffer.subarray(0, end).indexOf(LF, at) + 1;
        if (next === 0) break;
        const line = buffer.toString("latin1", at, next);
        if (!/^(PING|INFO)/.test(line)) throw new Error(`The server sent ${JSON.stringify(line)}`);
        at = next;
      }
    }
    buffer.copyWithin(0, at, end);
    kept = end - at;
  }

  async function runFor(ms: number): Promise<void> {
    const deadline = performance.now() + ms;
    do {
      const frames = outgoing.stamp(0, sent, perWrite), due = sent - WINDOW_WRITES * perWrite;
      sent += perWrite;
      await Promise.all([writeAll(publisher, frames), receiveUpTo(due)]);
    } while (performance.now() < deadline && sent < MAX_MESSAGES);
    await receiveUpTo(sent);
  }

  async function receiveUpTo(due: number): Promise<void> {
    while (delivered < due) await receive();
  }

  await runFor(WARM_UP_SHARE * seconds * 1000);
  const before = { delivered, at: performance.now(), cpu: server.cpuSeconds() };
  await runFor(seconds * 1000);
  const count = delivered - before.delivered;
  return [
    count / (performance.now() - before.at) * 1000,
    count / (server.cpuSeconds() - before.cpu),
  ];
}

async function measure(isSkerry: boolean, transport: string, size: number): Promise<number[]> {
  const port = freePort();
  await using server = await startServer(await commandFor(isSkerry, transport, port));
  const url = `${transport}://${HOSTNAME}:${transport === "tls" ? server.port : port}`;
  return await runFlow(server, url, size);
}

printRow("scenario", "Skerry", "nats-server", "times better", "target");
for (const transport of flags.only.split(",")) {
  for (const size of sizes) {
    const results: number[][][] = [],
      target = size !== 128 ? undefined : transport === "tls" ? 3 : 1;
    for (let round = 0; round < rounds; round++) {
      results.push([await measure(true, transport, size), await measure(false, transport, size)]);
    }
    for (const [i, unit] of ["deliveries/s", "deliveries/CPU s"].entries()) {
      const pairs = results.map(([ours, theirs]): [number, number] => [ours[i], theirs[i]]);
      printComparison(`${transport} ${size} B (${unit})`, pairs, i === 0 ? { target } : {});
    }
  }
}
console.log("Every delivery was checked: its bytes, its order, and that it came exactly once.");
console.log(
  "The generator encrypts and masks on one core, which can cap the faster server's rate.",
);
