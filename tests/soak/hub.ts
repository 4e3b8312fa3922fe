// The hub's part in the soak: its stream is read back, and it is killed now and then.
import { jetstream } from "@nats-io/jetstream";
import { until } from "../support/wait.ts";
import { dialStock } from "./clients.ts";
import { within } from "./deadline.ts";

/** Hands each message of the hub's stream to `read`, once and in the stream's order. */
export class StreamReader {
  #lastSeq = 0;
  #nc = undefined;
  #stream = undefined;
  #messages = undefined;

  constructor(url, read) {
    Object.assign(this, { url, read });
  }

  async start() {
    this.#nc = await within(dialStock(this.url), "the hub to let its stream's reader in");
    this.#stream = await jetstream(this.#nc, { timeout: 30_000 }).streams.get("S");
    const consumer = await this.#stream.getConsumer({ opt_start_seq: this.#lastSeq + 1 });
    const callback = (message) => {
      // The reader before this one may have handed it over. A repeat by a relay has a new number.
      if (message.seq <= this.#lastSeq) return;
      this.#lastSeq = message.seq;
      this.read(message.subject, message.string());
    };
    this.#messages = await within(consumer.consume({ callback }), "the hub's stream to open");
  }

  async stored() {
    return (await this.#stream.info()).state.last_seq;
  }

  async stop() {
    await within(this.#messages?.close(), "the reader of the hub's stream to stop");
    await within(this.#nc?.close(), "the reader of the hub's stream to close");
  }
}

/** An activity of one life, though every site feels it. */
export async function hubKills(life, random, { hub, reader, sites }) {
  const [node] = hub.nodes;
  // A site counts on a calm link while it takes stock, before its traffic and after it.
  const isAllowed = () => sites.every((site) => site.life && !site.life.isFinishing);
  await life.pause(2000 + random.below(2000));
  await life.repeat(20_000, async () => {
    await until(() => !life.active || sites.every((site) => site.life), "every site to begin");
    if (!life.active || !isAllowed()) return;
    const faults = sites.map((site) => site.disturb());
    await within(node.kill(), "the hub to die");
    await reader.stop();
    await life.pause(random.below(2000));
    await node.start();
    await reader.start();
    for (const end of faults) end();
    life.ledger.count("hub kills");
  });
}
