// A workload over every kind of stream, and all that the relay has promised in the course of it.
import { assert, assertEquals } from "../../support/assert.ts";
import { until } from "../../support/wait.ts";
import { deliveryOf, headersOf, MILLISECOND, SECOND } from "./harness.ts";

/** A limit of this size gives small segments, so that crashes land in rotation and compaction. */
const SMALL = 256 << 10, KEYS = 10, HISTORY = 2;

const STREAMS = [
  { name: "EVENTS", subjects: ["events.>"], max_bytes: SMALL, allow_rollup_hdrs: true },
  { name: "JOBS", subjects: ["jobs.>"], max_bytes: SMALL, retention: "workqueue", discard: "new" },
  { name: "NEWS", subjects: ["news.>"], retention: "interest" },
  {
    name: "KV_prices",
    subjects: ["$KV.prices.>"],
    max_bytes: SMALL,
    max_msgs_per_subject: HISTORY,
  },
  { name: "FEED", subjects: ["feed.>"] },
  { name: "COPY", sources: [{ name: "FEED" }] },
  { name: "MIRROR", mirror: { name: "FEED", filter_subject: "feed.1" } },
];
const CONSUMED = ["EVENTS", "JOBS", "NEWS"];

/** What is known of one stream. Sets and maps go by sequence. */
class Promises {
  stored = new Map();
  /** The removals that were asked for, and the ones that were confirmed or seen. */
  mayBeGone = new Set();
  gone = new Set();
  /** Likewise for the acknowledgements of its consumer. */
  mayBeSettled = new Set();
  settled = new Set();
  /** The subjects that may have been purged or rolled up. */
  doomed = new Set();
}

export class Witness {
  streams = new Map(STREAMS.map(({ name }) => [name, new Promises()]));
  /** Whether each short-lived stream exists, where that is certain. */
  passing = new Map();
  /** Set from the moment of a crash, after which no answer is a promise. */
  isCrashed = false;
  confirmed = 0;
  #sent = 0;

  async setUp({ jsm }) {
    for (const config of STREAMS) await jsm.streams.add({ ...config, duplicate_window: SECOND });
    for (const name of CONSUMED) {
      const waits = { ack_wait: 200 * MILLISECOND, max_ack_pending: 5000 };
      await jsm.consumers.add(name, { durable_name: "worker", ack_policy: "explicit", ...waits });
    }
  }

  /** Keeps several clients busy until `isOver`. Calls may fail only if `mayFail` says so. */
  async work(client, random, isOver, mayFail) {
    const steps = [
      ...["events", "jobs", "news", "$KV.prices", "$KV.prices", "feed"]
        .map((prefix) => () => this.#publish(client, random, prefix)),
      ...CONSUMED.map((name) => () => this.#consume(client, random, name)),
      () => random.oneIn(3) ? this.#comeOrGo(client, random) : this.#delete(client, random),
    ];
    await Promise.all(steps.map(async (step) => {
      while (!isOver()) {
        await step().catch((error) => {
          if (error.code === "ERR_ASSERTION" || !mayFail(error)) throw error;
        });
      }
    }));
  }

  /** Call after each start, with nothing else going on. */
  async check(client) {
    const contents = new Map();
    await until(async () => {
      const infos = await Promise.all(
        ["COPY", "MIRROR"].map((name) => client.jsm.streams.info(name)),
      );
      return infos.every(({ mirror, sources }) => (mirror ?? sources[0]).lag === 0);
    });
    for (const [name, promises] of this.streams) {
      contents.set(name, await readAll(client, name));
      this.#checkStream(name, promises, contents.get(name), await client.state(name));
    }
    const feed = [...contents.get("FEED")];
    assertEquals([...contents.get("COPY").values()], feed.map(([, message]) => message), "COPY");
    assertEquals([...contents.get("MIRROR")], feed.filter(([, [subject]]) => subject === "feed.1"));
    const names = await client.jsm.streams.names().next();
    for (const [name, exists] of this.passing) assertEquals(names.includes(name), exists, name);
  }

  /** At the end: whatever is unsettled is delivered, and what that leaves is what should be left. */
  async drain(client) {
    for (const name of CONSUMED) {
      const promises = this.streams.get(name), held = await readAll(client, name);
      await until(async () => {
        await this.#consume(client, { oneIn: () => false }, name, 500);
        const info = await client.jsm.consumers.info(name, "worker");
        return info.num_pending + info.num_ack_pending === 0;
      });
      const skipped = [...held.keys()].filter((seq) => !promises.mayBeSettled.has(seq));
      assertEquals(skipped, [], `${name} never delivered these`);
      if (name !== "EVENTS") assertEquals((await client.state(name)).messages, 0, name);
    }
  }

  #checkStream(name, promises, held, state) {
    for (const [seq, message] of held) {
      assert(!promises.gone.has(seq), `${name} has ${seq} back`);
      assertEquals(message, promises.stored.getOrInsert(seq, message), `${name} reused ${seq}`);
    }
    assertEquals(state.messages, held.size, `${name} miscounts`);
    const later = new Map(), limit = name === "KV_prices" ? HISTORY : Infinity;
    for (const [seq, [subject]] of [...promises.stored].sort(([a], [b]) => b - a)) {
      const newer = later.get(subject) ?? 0;
      assert(seq <= state.last_seq, `${name} ends before ${seq}`);
      if (held.has(seq)) {
        assert(newer < limit, `${name} keeps too many on ${subject}`);
        later.set(subject, newer + 1);
      } else if (!promises.gone.has(seq)) {
        const isOverLimit = newer === limit ||
          (name === "EVENTS" && seq < state.first_seq && state.last_seq - seq > 100);
        const isDoomed = promises.doomed.has(subject);
        assert(promises.mayBeGone.has(seq) || isOverLimit || isDoomed, `${name} lost ${seq}`);
        promises.gone.add(seq);
      }
    }
  }

  async #publish({ js }, { below, oneIn }, prefix) {
    const subject = `${prefix}.${below(KEYS)}`, isEvent = prefix === "events";
    const text = `${this.#sent++} ${"x".repeat(below(prefix === "feed" ? 20 : 1500))}`;
    const rollsUp = isEvent && subject.endsWith("0") && oneIn(3);
    const headers = rollsUp ? headersOf({ "Nats-Rollup": "sub" }) : undefined;
    if (rollsUp) this.streams.get("EVENTS").doomed.add(subject);
    const { stream, seq } = await js.publish(subject, text, { headers });
    if (!this.#counts()) return;
    const { stored, gone } = this.streams.get(stream);
    assertEquals(
      stored.getOrInsert(seq, [subject, text]),
      [subject, text],
      `${stream} reused ${seq}`,
    );
    for (const [at, [other]] of rollsUp ? stored : []) {
      if (other === subject && at < seq) gone.add(at);
    }
  }

  async #consume(client, { oneIn }, name, batch = 5) {
    const promises = this.streams.get(name), settled = new Set(promises.settled);
    const messages = await client.pull(name, "worker", batch, { expires: 20 * MILLISECOND });
    await Promise.all(messages.map(async (message) => {
      const { seq } = deliveryOf(message);
      assert(
        !settled.has(seq),
        `${name} delivered ${seq} again after confirming its acknowledgement`,
      );
      if (oneIn(8)) return;
      promises.mayBeSettled.add(seq);
      if (name !== "EVENTS") promises.mayBeGone.add(seq);
      await client.nc.request(message.reply, "+ACK", { timeout: 20_000 });
      if (!this.#counts()) return;
      promises.settled.add(seq);
      if (name !== "EVENTS") promises.gone.add(seq);
    }));
  }

  async #delete({ api }, { below, oneIn }) {
    const { stored, mayBeGone, gone, doomed } = this.streams.get("EVENTS");
    const seq = Math.max(1, [...stored.keys()].reduce((a, b) => Math.max(a, b), 0) - below(30));
    const isPurge = oneIn(5), filter = "events.9";
    const known = isPurge
      ? [...stored].filter(([, [subject]]) => subject === filter).map(([at]) => at)
      : [seq];
    if (isPurge) doomed.add(filter);
    else mayBeGone.add(seq);
    const { success } =
      await (isPurge
        ? api("STREAM.PURGE.EVENTS", { filter })
        : api("STREAM.MSG.DELETE.EVENTS", { seq, no_erase: !oneIn(10) }));
    if (success && this.#counts()) { for (const each of known) gone.add(each); }
    await new Promise((resolve) => setTimeout(resolve, 3)); // Or nothing would be left.
  }

  async #comeOrGo({ jsm, api }, { below }) {
    const name = `PASSING${below(3)}`, existed = this.passing.get(name);
    this.passing.delete(name);
    if (existed) await jsm.streams.delete(name);
    else if ((await api(`STREAM.CREATE.${name}`, { name })).error) return;
    if (this.#counts()) this.passing.set(name, !existed);
  }

  #counts() {
    if (!this.isCrashed) this.confirmed++;
    return !this.isCrashed;
  }
}

/** Subject and text by sequence. */
async function readAll({ jsm, pull }, name) {
  const all = new Map(), config = { ack_policy: "none", mem_storage: true };
  if (["JOBS", "NEWS"].includes(name)) {
    // A consumer would take these away.
    for (
      let message, seq = 1;
      (message = await jsm.streams.getMessage(name, { seq, next_by_subj: ">" }));
      seq = message.seq + 1
    ) {
      all.set(message.seq, [message.subject, message.string()]);
    }
    return all;
  }
  const { name: consumer } = await jsm.consumers.add(name, config);
  for (const message of await pull(name, consumer, 1e6)) {
    all.set(deliveryOf(message).seq, [message.subject, message.string()]);
  }
  await jsm.consumers.delete(name, consumer);
  return all;
}
