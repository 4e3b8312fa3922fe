// A client that keeps its side of a session as the specification asks, over any number of connections.
import { connectPacket, Device, kept } from "./device.ts";

export class Faithful {
  /** The payloads that its application was given. */
  heard = [];
  /** Called with each packet, before it is sent or after it is read. True cuts the connection there. */
  shouldCut = () => false;
  #id;
  #version;
  #device;
  #isConnected = false;
  #lastId = 0;
  /** By packet id, in order: a PUBLISH, or the PUBREL that has taken its place. */
  #outgoing = new Map();
  #incoming = new Set();
  #stopped = false;
  #running;

  constructor(id, version, port) {
    this.#id = id;
    this.#version = version;
    this.#running = this.#run(port);
  }

  get unfinished() {
    return this.#outgoing.size + this.#incoming.size;
  }

  publish(topic, payload, qos) {
    // Few ids, so that they are soon used again.
    do this.#lastId = this.#lastId % 64 + 1; while (this.#outgoing.has(this.#lastId));
    const packet = { cmd: "publish", topic, payload, qos, messageId: this.#lastId };
    this.#outgoing.set(packet.messageId, packet);
    if (this.#isConnected) this.#send(packet);
  }

  async [Symbol.asyncDispose]() {
    this.#stopped = true;
    await this.#device?.close();
    await this.#running;
  }

  async #run(port) {
    while (!this.#stopped) {
      const device = this.#device = await Device.open(port, this.#version).catch(() => undefined);
      if (!device) await new Promise((resolve) => setTimeout(resolve, 10));
      else {
        if (!this.#stopped) this.#send(connectPacket(this.#version, kept(this.#id)));
        for (let packet; !this.#stopped && (packet = await device.next()) && !this.shouldCut();) {
          this.#take(packet);
        }
        this.#isConnected = false;
        await device.close();
      }
    }
  }

  #send(packet) {
    if (this.shouldCut()) this.#device.close();
    else this.#device.send(packet);
  }

  #take({ cmd, messageId, qos, payload }) {
    if (cmd === "connack") {
      this.#isConnected = true;
      for (const each of this.#outgoing.values()) {
        this.#send({ ...each, dup: each.cmd === "publish" });
      }
    } else if (cmd === "publish") {
      if (!this.#incoming.has(messageId) || qos === 1) this.heard.push(`${payload}`);
      if (qos === 2) this.#incoming.add(messageId);
      this.#send({ cmd: qos === 1 ? "puback" : "pubrec", messageId });
    } else if (cmd === "pubrel") {
      this.#incoming.delete(messageId);
      this.#send({ cmd: "pubcomp", messageId });
    } else if (cmd === "pubrec") {
      this.#outgoing.set(messageId, { cmd: "pubrel", messageId });
      this.#send({ cmd: "pubrel", messageId });
    } else if (cmd === "puback" || cmd === "pubcomp") this.#outgoing.delete(messageId);
  }
}
