// MQTT 3.1.1 loads. Each is bounded in count and time, and throws at a wrong delivery.
import { Buffer } from "node:buffer";
import { writeAll } from "../../src/io/transport/socket.ts";
import { HOSTNAME, type ServerProcess } from "../support/servers.ts";
import { Window } from "./window.ts";
import { Ledger } from "./wire.ts";

const SIZE = 128, TOPICS = 1024, PUBLISH = 0x30, PUBACK = 0x40;

export interface MqttFlow {
  qos: 0 | 1;
  subscribers?: number;
  isPersistent?: boolean;
}

const field = (text: string): number[] => [0, text.length, ...Buffer.from(text)];
const packet = (type: number, body: number[]): Buffer => Buffer.from([type, body.length, ...body]);

/** PUBLISH packets of one length, side by side. Each payload starts with its number. */
export class Packets {
  readonly bytes: Buffer;
  readonly packetBytes: number;
  /** Where the packet id is, if there is one. */
  readonly idAt: number;

  constructor(readonly qos: number) {
    const payload = Array.from({ length: SIZE }, (_, i) => i % 251);
    this.bytes = Buffer.concat(Array.from({ length: TOPICS }, (_, i) => {
      const topic = field(`site/dev${`${i * 7919 % TOPICS}`.padStart(4, "0")}/temp`);
      const body = [...topic, ...qos ? [0, 1] : [], ...payload];
      return Buffer.from([PUBLISH | qos << 1, body.length & 127 | 128, body.length >> 7, ...body]);
    }));
    this.packetBytes = this.bytes.length / TOPICS;
    this.idAt = this.packetBytes - SIZE - 2 * qos;
  }

  stamp(_publisher: number, first: number, count: number): Uint8Array {
    const { bytes, packetBytes } = this, start = first % TOPICS * packetBytes;
    for (let i = 0, at = start; i < count; i++, at += packetBytes) {
      if (this.qos) bytes.writeUInt16BE((first + i) % 65_535 + 1, at + this.idAt);
      bytes.writeInt32LE(first + i, at + packetBytes - SIZE);
    }
    return bytes.subarray(start, start + count * packetBytes);
  }

  /** Throws unless the packet at `at` is right in all but its packet id, and gives its number. */
  check(words: DataView, at: number, model: DataView): number {
    const { packetBytes, idAt } = this, stampAt = packetBytes - SIZE;
    const number = words.getInt32(at + stampAt, true), from = number % TOPICS * packetBytes;
    let difference = 0;
    for (let i = 0; i < idAt; i++) difference |= words.getUint8(at + i) ^ model.getUint8(from + i);
    for (let i = stampAt + 4; i < packetBytes; i += 4) {
      difference |= words.getInt32(at + i) ^ model.getInt32(from + i);
    }
    if (difference !== 0) throw new Error("A delivery differs from what was published");
    return number;
  }
}

const wordsOf = (bytes: Buffer): DataView =>
  new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** One bare connection, whose input is packets of one length once it has been greeted. */
class Client implements Disposable {
  done: Promise<void> = new Promise(() => {});
  constructor(readonly conn: Deno.TcpConn) {}

  static async open(port: number, id: string, isPersistent: boolean): Promise<Client> {
    const client = new Client(await Deno.connect({ hostname: HOSTNAME, port }));
    client.conn.setNoDelay(true);
    const connect = [...field("MQTT"), 4, isPersistent ? 0 : 2, 0, 0, ...field(id)];
    await client.ask(packet(0x10, connect), [0x20, 2, 0, 0]);
    return client;
  }

  write(bytes: Uint8Array): Promise<void> {
    return writeAll(this.conn, bytes);
  }

  subscribe(filter: string, qos: number): Promise<void> {
    return this.ask(packet(0x82, [0, 1, ...field(filter), qos]), [0x90, 3, 0, 1, qos]);
  }

  async ask(request: Buffer, expected: number[]): Promise<void> {
    const answer = Buffer.alloc(expected.length);
    await this.write(request);
    await this.conn.read(answer);
    if (!answer.equals(Buffer.from(expected))) throw new Error("The broker refused a request");
  }

  /** `take` is given the end of the whole packets that each read has completed. */
  listen(packetBytes: number, take: (words: DataView, end: number) => unknown): void {
    const buffer = Buffer.alloc(256 << 10), words = wordsOf(buffer);
    this.done = (async () => {
      for (let kept = 0;;) {
        const count = await this.conn.read(buffer.subarray(kept));
        if (!count) throw new Error("The broker closed a connection");
        const end = kept + count;
        kept = end % packetBytes;
        await take(words, end - kept);
        buffer.copyWithin(0, end - kept, end);
      }
    })();
    this.done.catch(() => {});
  }

  [Symbol.dispose](): void {
    this.conn.close();
  }
}

/** Gives the KiB of memory that the server gains for each idle connection with a subscription. */
export async function runMqttIdle(server: ServerProcess, connections: number): Promise<number> {
  using stack = new DisposableStack();
  const before = server.residentKiB();
  for (let i = 0; i < connections; i++) {
    await stack.use(await Client.open(server.port, `idle${i}`, false)).subscribe(`idle/${i}`, 0);
  }
  return (server.residentKiB() - before) / connections;
}

/** One publisher on 1,024 topics, into a wildcard. It counts deliveries. */
export async function runMqtt(
  server: ServerProcess,
  { qos, subscribers = 1, isPersistent = false }: MqttFlow,
  seconds: number,
): Promise<{ perSecond: number; perCpuSecond: number }> {
  using stack = new DisposableStack();
  const packets = new Packets(qos), { packetBytes, idAt } = packets, model = wordsOf(packets.bytes);
  const counts = new Array(subscribers + qos).fill(0);
  const window = new Window(subscribers > 1 ? 1024 : 4096, () => Math.min(...counts));
  const publisher = stack.use(await Client.open(server.port, "pub", false)), clients = [publisher];
  publisher.listen(4, (words, end) => {
    for (let at = 0; at < end; at += 4) {
      const expected = PUBACK << 24 | 2 << 16 | counts[subscribers]++ % 65_535 + 1;
      if (words.getInt32(at) !== expected) throw new Error("A PUBACK is wrong or out of order");
    }
    window.onProgress();
  });
  for (let i = 0; i < subscribers; i++) {
    const client = stack.use(await Client.open(server.port, `sub${i}`, isPersistent));
    const ledger = new Ledger(1), acks = Buffer.alloc(16 << 10);
    await client.subscribe("site/+/temp", qos);
    client.listen(packetBytes, (words, end) => {
      let acked = 0;
      for (let at = 0; at < end; at += packetBytes, counts[i]++) {
        ledger.record(0, packets.check(words, at, model));
        if (qos) {
          acked = acks.writeInt32BE(PUBACK << 24 | 2 << 16 | words.getUint16(at + idAt), acked);
        }
      }
      window.onProgress();
      return client.write(acks.subarray(0, acked));
    });
    clients.push(client);
  }
  const { perSecond, perCpuSecond } = await window.measure(server, clients, packets, seconds);
  return { perSecond: perSecond * subscribers, perCpuSecond: perCpuSecond * subscribers };
}
