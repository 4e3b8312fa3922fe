// Traffic that comes down by mirrors, which must arrive once and in order whatever happens.
import { until } from "../support/wait.ts";
import { within } from "./deadline.ts";
import { Sequence, textOf } from "./ledger.ts";

const KEYS = 20;

export const MIRRORED_STREAMS = [
  { name: "ORDERS", subjects: ["order.*"], max_bytes: 64 << 20, duplicate_window: 120e9 },
  { name: "KV_stock", subjects: ["$KV.stock.>"], max_msgs_per_subject: 1, duplicate_window: 120e9 },
];

export const mirrorsOf = (name) => [
  { stream: "ORDERS", subjects: [`order.${name}`], publish: true },
  { bucket: "stock", subjects: [`$KV.stock.${name}.>`] },
];

/** What the hub has been told for one site, and what that site has shown of it. It outlasts lives. */
export class Orders {
  #written = 0;
  #lastOffset = 0;

  constructor(site, atHub, ledger) {
    const sequence = new Sequence(ledger, "mirrored", `the orders of ${site.name}`);
    Object.assign(this, { site, atHub, ledger, sequence });
  }

  async run(life) {
    const client = await life.open("skerry"), stop = new AbortController(), { site } = this;
    // A kill may repeat or cut off what is published, so only the other sites count that.
    const commands = life.sequence("published by a mirror", "the commands");
    client.subscribe(`order.${site.name}`, (text) => site.isKilled || commands.read(text));
    await client.flush();
    const following = this.#follow(client.skerry, stop.signal).catch(life.report);
    try {
      await life.repeat(30, () => this.#write());
      await life.settle([this.sequence, ...site.isKilled ? [] : [commands]], this.#written);
      await life.until(() => this.#hasAllKeys(client.skerry), `the bucket at ${life.id}`);
    } finally {
      stop.abort();
      await within(following, `the follower of "ORDERS" at ${life.id} to stop`);
    }
  }

  /** It tries until the hub is back. */
  async #write() {
    const number = this.#written, { name } = this.site;
    for (const subject of [`order.${name}`, `$KV.stock.${name}.${number % KEYS}`]) {
      const options = { id: `${name}.${number}`, timeoutMs: 1000 };
      const isStored = () =>
        this.atHub.append(subject, textOf(number), options).then(() => true, () => false);
      await until(isStored, `the hub to store ${subject}`, 60_000);
    }
    this.#written++;
  }

  async #follow(client, signal) {
    const options = { from: this.#lastOffset + 1, follow: true, signal, timeoutMs: 30_000 };
    for await (const record of client.log("ORDERS").replay(options)) {
      this.#lastOffset = record.offset;
      this.sequence.read(record.text());
    }
  }

  async #hasAllKeys(client) {
    const records = await Array.fromAsync(await client.log("KV_stock").last());
    const count = Math.min(KEYS, this.#written), first = this.#written - count;
    return records.length === count &&
      records.every((each, i) => each.text() === textOf(first + i));
  }
}
