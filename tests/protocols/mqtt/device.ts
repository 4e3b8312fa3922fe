// An MQTT client that does nothing by itself. `mqtt-packet` spells and reads its packets.
import { Buffer } from "node:buffer";
import mqttPacket from "mqtt-packet";
import { startRelayOn } from "../../../src/relay/relay.ts";
import { closeQuietly, writeAll } from "../../../src/io/transport/socket.ts";
import { assertEquals } from "../../support/assert.ts";
import { settlesWithin } from "../../../src/core/time/waiting.ts";

export function encode(packet, protocolVersion) {
  return mqttPacket.generate(packet, { protocolVersion });
}

export function connectPacket(version, fields = {}) {
  const protocolId = version === 3 ? "MQIsdp" : "MQTT";
  const usual = { clientId: crypto.randomUUID().slice(0, 20), clean: true, keepalive: 0 };
  return { cmd: "connect", protocolId, protocolVersion: version, ...usual, ...fields };
}

/** What makes a session outlast its connection, in any version. */
export function kept(clientId, properties = {}) {
  return { clientId, clean: false, properties: { sessionExpiryInterval: 3600, ...properties } };
}

export class Device {
  isClosed = false;
  #conn;
  #packets = [];
  #arrived = Promise.withResolvers();
  #reading;
  #writing = Promise.resolve();
  #paused;
  #lastId = 0;

  static async open(port, version = 5) {
    return new Device(await Deno.connect({ hostname: "127.0.0.1", port }), version);
  }

  constructor(conn, version) {
    conn.setNoDelay(true);
    this.#conn = conn;
    this.version = version;
    this.#reading = this.#read();
  }

  async #read() {
    const parser = mqttPacket.parser({ protocolVersion: this.version });
    parser.on("packet", (packet) => this.#packets.push(packet));
    parser.on("error", (error) => this.#packets.push({ cmd: `unreadable: ${error.message}` }));
    const buffer = new Uint8Array(64 << 10);
    for (let count; (count = await this.#conn.read(buffer).catch(() => null)) !== null;) {
      parser.parse(Buffer.from(buffer.subarray(0, count)));
      this.#arrived.resolve();
      await this.#paused?.promise;
    }
    this.isClosed = true;
    this.#arrived.resolve();
  }

  /** Stops reading its socket, until `resume`. */
  pause() {
    this.#paused = Promise.withResolvers();
  }

  resume() {
    this.#paused?.resolve();
  }

  /** Takes packets, or their bytes, and sends them in one write. */
  send(...packets) {
    const bytes = Buffer.concat(
      packets.flat().map((each) => each instanceof Uint8Array ? each : encode(each, this.version)),
    );
    return this.#writing = this.#writing.then(() => writeAll(this.#conn, bytes)).catch(() => {});
  }

  /** The next packet, or undefined once the relay has closed the connection. */
  async next() {
    while (this.#packets.length === 0 && !this.isClosed) {
      this.#arrived = Promise.withResolvers();
      if (!await settlesWithin(this.#arrived.promise, 20_000)) throw new Error("No packet came");
    }
    return this.#packets.shift();
  }

  async expect(cmd) {
    const packet = await this.next();
    assertEquals(packet?.cmd, cmd);
    return packet;
  }

  async take(count) {
    const packets = [];
    while (packets.length < count) packets.push(await this.expect("publish"));
    return packets;
  }

  /** All that comes before the answer to a ping. */
  async drain() {
    const packets = [];
    this.send({ cmd: "pingreq" });
    for (let packet; (packet = await this.next()).cmd !== "pingresp";) packets.push(packet);
    return packets;
  }

  /** Those, as "topic payload". */
  async heard() {
    return (await this.drain()).map(({ topic, payload }) => `${topic} ${payload}`);
  }

  async connect(fields) {
    this.send(connectPacket(this.version, fields));
    return this.connack = await this.expect("connack");
  }

  /** Gives what was granted. */
  async subscribe(topic, options = {}, properties?) {
    const subscriptions = [{ topic, qos: 0, ...options }];
    this.send({ cmd: "subscribe", messageId: this.#nextId(), subscriptions, properties });
    return (await this.expect("suback")).granted[0];
  }

  message(topic, payload, fields = {}) {
    return { cmd: "publish", topic, payload, messageId: this.#nextId(), ...fields };
  }

  /** Sees it through at its QoS, and gives the reason code. */
  async publish(topic, payload, fields = {}) {
    const packet = this.message(topic, payload, fields), { qos, messageId } = packet;
    this.send(packet);
    if (!qos) return assertEquals(await this.drain(), []);
    const { reasonCode = 0 } = await this.expect(qos === 1 ? "puback" : "pubrec");
    if (qos === 1 || reasonCode >= 128) return reasonCode;
    this.send({ cmd: "pubrel", messageId });
    return (await this.expect("pubcomp")).reasonCode ?? 0;
  }

  acknowledge(packets) {
    return this.send(packets.map(({ messageId }) => ({ cmd: "puback", messageId })));
  }

  /** The reason that the relay gives as it closes the connection, if it gives one. */
  async farewell() {
    let last;
    for (let packet; (packet = await this.next());) last = packet;
    return last?.cmd === "disconnect" ? last.reasonCode : undefined;
  }

  async leave(fields = {}) {
    this.send({ cmd: "disconnect", ...fields });
    await this.farewell();
    await this.close();
  }

  async close() {
    closeQuietly(this.#conn);
    this.resume();
    await Promise.all([this.#reading, this.#writing]);
  }

  #nextId() {
    return this.#lastId = this.#lastId % 65_535 + 1;
  }
}

export const portOf = (url) => Number(new URL(url).port);

/** A relay with MQTT on a free port, which keeps its log and closes the devices that it made. */
export async function mqttRelay({ mqtt, disk, ...options } = {}) {
  const log = [], devices = [], logging = { write: (line) => log.push(line) };
  const relay = await startRelayOn(disk, {
    port: 0,
    mqtt: { port: 0, ...mqtt },
    logging,
    ...options,
  });
  const open = async (version) => {
    devices.push(await Device.open(portOf(relay.mqttUrl), version));
    return devices.at(-1);
  };
  return {
    relay,
    log,
    port: portOf(relay.mqttUrl),
    stats: () => relay.stats().mqtt,
    open,
    async device(version?, fields?) {
      const device = await open(version), { returnCode, reasonCode } = await device.connect(fields);
      assertEquals(returnCode ?? reasonCode, 0);
      return device;
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(devices.map((device) => device.close()));
      await relay.close();
    },
  };
}
