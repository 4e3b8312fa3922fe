import type { Connection } from "../../core/broker/connection.ts";
import { Block } from "../../core/message/block.ts";
import type { BlockPool, PooledBlock } from "../../core/message/block_pool.ts";
import type { Run } from "../../core/message/message_list.ts";
import { fromWire, readWire, type WireText } from "../../core/message/text.ts";
import type { Outbox } from "../../io/transport/outbox.ts";
import type { Store } from "./state/store.ts";
import type { MqttLosses } from "./stats.ts";
import { DUP, MAX_PACKET_ID, PROPERTY } from "./wire/codes.ts";
import {
  type Dialect,
  FRAMING_BYTES,
  packetBytes,
  putHead,
  putPublishes,
} from "./wire/delivery.ts";
import { putProperties, secondsLeft } from "./wire/properties.ts";
import { MAX_ALIASES } from "./wire/publishes.ts";
import type { Connect } from "./wire/requests.ts";
import { NO_TOPIC, putTopic } from "./wire/topic.ts";
import { putShort, putVarint } from "./wire/writer.ts";

/** For this many subscribers, a run's packets are made once. */
const MIN_AUDIENCE = 3;
/** From this size on, what many subscribers get is worth a write of its own, and is not copied. */
const MIN_SHARED_BYTES = 16 << 10;

/** What sessions need of a connection. */
export interface Link extends Connection {
  readonly outbox: Outbox;
  /** Sends PUBREL, once the session's state is safe. */
  release(id: number): void;
  giveWay(): void;
}

/** How some messages go to one subscription. */
export interface Manner {
  /** Their QoS, and whether they are marked as retained or repeated. */
  readonly flags: number;
  readonly identifier: number;
  /** How long they have waited. */
  readonly ageMs: number;
}

const topic = new Block(256), properties = new Block(256);

/** Writes messages to one client, in the form that it asked for in CONNECT. */
export class Outlet implements Dialect {
  readonly link: Link;
  readonly isV5: boolean;
  readonly maxPacketBytes: number;
  readonly receiveMaximum: number;
  readonly #store: Store;
  readonly #maxAliases: number;
  #aliases: Map<WireText, number> | undefined;

  constructor(link: Link, store: Store, isV5: boolean, request: Connect) {
    this.link = link;
    this.#store = store;
    this.isV5 = isV5;
    this.maxPacketBytes = request.maxPacketBytes;
    this.receiveMaximum = request.receiveMaximum;
    this.#maxAliases = Math.min(request.maxAliases, MAX_ALIASES);
  }

  /** Whether its socket keeps up well enough for what could also wait. */
  get hasRoom(): boolean {
    return this.link.outbox.pendingBytes <= this.#store.broker.backpressure.restingBytes;
  }

  /**
   * Writes a run, with packet ids from `id` on, and gives `onSkipped` the place in it of each
   * message that cannot be sent. Call the link's `countSent` afterwards, as that may close it.
   */
  send(run: Run, manner: Manner, id: number = 0, onSkipped?: (place: number) => void): void {
    const { link } = this, { outbox, traffic } = link, { messages, from, to } = run;
    const { flags, identifier, ageMs } = manner;
    const isLarge = run.audience > 1 && run.bodyBytes >= MIN_SHARED_BYTES * run.count;
    const isUsual = identifier === 0 && this.#maxAliases === 0 && !isLarge &&
      (ageMs === 0 || this.isV5 || !hasHeaders(run));
    link.noteRequests(run);
    traffic.outMsgs += run.count;
    traffic.outBytes += run.bodyBytes;
    if (isUsual && id === 0 && run.audience >= MIN_AUDIENCE && this.#share(run, flags)) return;
    const idAt = (index: number): number => (id + index - from - 1) % MAX_PACKET_ID + 1;
    for (let i = from; i < to; i++) {
      if (isUsual) {
        const block = outbox.reserve(i === from ? roomFor(run) : FRAMING_BYTES);
        i = putPublishes(block, messages, i, to, flags, idAt(i), this);
        if (i === to) break;
      }
      const loss = this.#sendOne(run, i, manner, idAt(i), isLarge);
      if (!loss) continue;
      const message = messages.at(i);
      traffic.outMsgs--;
      traffic.outBytes -= message.size;
      this.#store.lose(loss, 1, { ...link.logFields, subject: fromWire(message.subject()) });
      onSkipped?.(i - from);
    }
  }

  #share(run: Run, flags: number): boolean {
    const { outbox } = this.link, { pool } = this.#store.broker.backpressure;
    const packets = sharedPackets(run, flags, this.isV5, pool);
    if (!packets || packets.length > this.maxPacketBytes) return false;
    if (packets.length >= MIN_SHARED_BYTES) outbox.share(packets);
    else outbox.reserve(packets.length).putRange(packets.words, 0, packets.length);
    return true;
  }

  /** Gives the reason, if it cannot be sent. */
  #sendOne(
    run: Run,
    index: number,
    { flags, identifier, ageMs }: Manner,
    id: number,
    isLarge: boolean,
  ): keyof MqttLosses | undefined {
    const message = run.messages.at(index), { bytes, subjectStart, subjectEnd } = message;
    const { outbox } = this.link, { payloadStart, payloadEnd } = message;
    // One whose delivery has begun must be seen through.
    if (ageMs > 0 && (flags & DUP) === 0 && secondsLeft(message, ageMs) <= 0) return "expired";
    topic.length = properties.length = 0;
    topic.grow(subjectEnd - subjectStart);
    topic.length = putTopic(topic.bytes, 0, bytes, subjectStart, subjectEnd);
    if (topic.length === NO_TOPIC) return "unmapped";
    if (this.isV5) putProperties(properties, message, ageMs);
    properties.grow(8);
    if (identifier > 0) {
      properties.putByte(PROPERTY.SUBSCRIPTION_ID);
      putVarint(properties, identifier);
    }
    const payloadBytes = payloadEnd - payloadStart;
    const head = { flags, id, topic, properties: this.isV5 ? properties : undefined, payloadBytes };
    const size = packetBytes(head);
    if (size > this.maxPacketBytes) return "oversized";
    if (this.#maxAliases > 0 && size + 5 <= this.maxPacketBytes) this.#putAlias();
    const block = outbox.reserve(size + 5 - (isLarge ? payloadBytes : 0));
    putHead(block, head);
    if (!isLarge) block.putRange(message.words, payloadStart, payloadEnd);
    else outbox.share(this.#store.broker.backpressure.sharedBody(run, payloadStart, payloadEnd));
    return undefined;
  }

  /** The first topics that a client is sent keep their aliases. */
  #putAlias(): void {
    const aliases = this.#aliases ??= new Map(), name = readWire(topic.bytes, 0, topic.length);
    if (aliases.has(name)) topic.length = 0;
    else if (aliases.size < this.#maxAliases) aliases.set(name, aliases.size + 1);
    else return;
    properties.putByte(PROPERTY.TOPIC_ALIAS);
    putShort(properties, aliases.get(name));
  }
}

function roomFor({ count, addressBytes, bodyBytes }: Run): number {
  return FRAMING_BYTES * count + addressBytes + bodyBytes;
}

function hasHeaders({ messages, from, to }: Run): boolean {
  for (let i = from; i < to; i++) if (messages.at(i).headerSize > 0) return true;
  return false;
}

let shared: { run: Run; pool: BlockPool; kinds: (PooledBlock | null)[] } | undefined;

/** A run's packets with QoS 0, made once for its whole fan-out. Null if some are not usual. */
function sharedPackets(
  run: Run,
  flags: number,
  isV5: boolean,
  pool: BlockPool,
): PooledBlock | null {
  if (shared?.run !== run) {
    if (shared) forgetShared();
    else queueMicrotask(forgetShared);
    shared = { run, pool, kinds: [] };
  }
  const { kinds } = shared, kind = flags + (isV5 ? 2 : 0);
  if (kinds[kind] !== undefined) return kinds[kind];
  const block = pool.take(roomFor(run)), dialect = { isV5, maxPacketBytes: 1 << 28 };
  const isWhole = putPublishes(block, run.messages, run.from, run.to, flags, 0, dialect) === run.to;
  if (!isWhole) pool.release(block);
  return kinds[kind] = isWhole ? block : null;
}

function forgetShared(): void {
  shared!.kinds.forEach((block) => block && shared!.pool.release(block));
  shared = undefined;
}
