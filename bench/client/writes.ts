// Counts the writes that each client makes on its socket, in several styles of publishing.
import { Socket } from "node:net";
import { connectWith } from "../../src/client/connect.ts";
import { yieldToEventLoop } from "../../src/core/time/waiting.ts";
import { dialTcp } from "../../src/io/transport/tcp.ts";
import { HOSTNAME, type ServerProcess } from "../support/servers.ts";
import { type Contender, openStock } from "./contenders.ts";

const PUBLISHES = 10_000, PAYLOAD = new Uint8Array(128);

type Writer = Pick<Contender, "publish" | "flush">;

export interface Style {
  name: string;
  /** What is awaited after each publish. */
  between?: (writer: Writer) => Promise<void>;
  batched?: boolean;
}

export const STYLES: Style[] = [
  { name: "flush after each", between: (writer) => writer.flush() },
  { name: "plain publish" },
  { name: "await a resolved promise between", between: () => Promise.resolve() },
  { name: "await the event loop between", between: yieldToEventLoop },
  { name: "withBatch around the same", between: yieldToEventLoop, batched: true },
];

async function publishAll(writer: Writer, { between }: Style): Promise<void> {
  for (let i = 0; i < PUBLISHES; i++) {
    writer.publish("load.00000", PAYLOAD);
    if (between) await between(writer);
  }
}

/** Both counts take in the closing flush. */
export async function skerryWrites(server: ServerProcess, style: Style): Promise<number> {
  let writes = 0;
  await using client = await connectWith(async () => {
    const conn = await dialTcp(HOSTNAME, server.port), write = conn.write.bind(conn);
    conn.write = (bytes) => (writes++, write(bytes));
    return conn;
  }, { reconnect: false });
  writes = 0;
  if (style.batched) await client.withBatch((batch) => publishAll(batch, style));
  else await publishAll(client, style);
  await client.flush();
  return writes;
}

/** NaN for a style that the stock client lacks. */
export async function stockWrites(server: ServerProcess, style: Style): Promise<number> {
  if (style.batched) return NaN;
  await using client = await openStock(server.url);
  // These are the calls by which a node:net socket hands bytes on, after its own gathering.
  const { _write, _writev } = Socket.prototype;
  let writes = 0;
  const counted = <F extends (...args: never[]) => void>(method: F): F =>
    new Proxy(method, { apply: (...call) => (writes++, Reflect.apply(...call)) });
  Object.assign(Socket.prototype, { _write: counted(_write), _writev: counted(_writev!) });
  try {
    await publishAll(client, style);
    await client.flush();
    return writes;
  } finally {
    Object.assign(Socket.prototype, { _write, _writev });
  }
}
