// What can take a message on a subject, and what each then owes.
//
// `configure` adds to the relay's options, and `prepare` runs before the messages are sent. `live`
// is checked while that relay runs, and `kept` after a restart. Each gives what was found and what
// is owed. `store` names its log or stream.
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { kept } from "../protocols/mqtt/device.ts";
import { topicOf } from "./sources.ts";

const isPurged = ({ subject }) => subject.endsWith(".b");
const newest = (messages) => [...new Map(messages.map((each) => [each.subject, each])).values()];
const fromRecord = (record) => ({ subject: record.subject, text: record.text() });
const fromStock = (message) => ({ subject: message.subject, text: message.string() });
const fromPacket = ({ topic, payload }) => ({
  subject: topic.replaceAll("/", "."),
  text: `${payload}`,
});
const replay = ({ client }, log) => Array.fromAsync(client.log(log).replay(), fromRecord);

/** What a store of the site still owes to readers there. */
const stored = ({ sent, purge }) => purge ? sent.filter((each) => !isPurged(each)) : sent;

function changes(messages) {
  const baselines = new Map();
  return messages.filter(({ subject, text, source }) => {
    const isChange = baselines.get(subject) !== text;
    baselines.set(subject, text);
    return isChange || source === "hub";
  });
}

function logTaker(store, more, read) {
  const configure = ({ options, filter }) => options.logs[store] = { subjects: [filter], ...more };
  return { store, kind: "log", configure, kept: read };
}

function streamTaker(store, prepare, read) {
  const configure = ({ options }) => options.jetstream = true;
  return { store, kind: "stream", configure, prepare, kept: read };
}

async function addWorker({ nc }, stream) {
  const config = { durable_name: "worker", ack_policy: "explicit" };
  await (await jetstreamManager(nc)).consumers.add(stream, config);
}

async function work(site, stream) {
  const consumer = await jetstream(site.nc).consumers.get(stream, "worker");
  const { num_pending } = await consumer.info();
  if (num_pending > 0) {
    for await (const message of await consumer.fetch({ max_messages: num_pending })) {
      (site.worked ??= []).push(fromStock(message));
      await message.ackAck();
    }
  }
  return [site.worked ?? [], stored(site)];
}

async function addStream({ nc, filter }, config) {
  await (await jetstreamManager(nc)).streams.add({ subjects: [filter], ...config });
}

async function atHub({ hub, name, prefix }) {
  const messages = (await hub.messages(name)).map(fromStock);
  return messages.map(({ subject, text }) => ({ subject: subject.slice(prefix.length + 1), text }));
}

/** Only a forced purge takes anything from the hub, and then only what the site had not sent. */
function owedToHub({ sent, purge, options }) {
  const isForced = purge === "forced" && options.logs.up;
  const owed = sent.filter((each) => !isForced || !isPurged(each) || each.source === "hub");
  return options.logs.up?.forward.changesOnly ? changes(owed) : owed;
}

/** Two forwarded logs may not share a subject, so two of these make one log with both options. */
function forwarding(forward, more = {}) {
  return {
    store: "up",
    kind: "log",
    needsHubStream: true,
    configure({ options: { logs }, filter }) {
      logs.up = { subjects: [filter], forward: { ...logs.up?.forward, ...forward } };
    },
    kept: async (site) => [await atHub(site), owedToHub(site)],
    ...more,
  };
}

const forwardedAndKept = async (site) => {
  const atSite = (messages) => messages.map((m) => ({ ...m, subject: `${m.subject} at the site` }));
  return [
    [...await atHub(site), ...atSite(await replay(site, "up"))],
    [...owedToHub(site), ...atSite(stored(site))],
  ];
};

/** Gathers server-sent events as they come, until the relay ends them. */
async function listen(site, path) {
  const events = await site.http.listen(path), found = [];
  const gathering = (async () => {
    for (let event; (event = await events.next())?.subject;) {
      found.push({ subject: event.subject, text: event.data });
    }
  })().catch(() => {});
  site.stack.defer(() => events[Symbol.asyncDispose]().then(() => gathering));
  return found;
}

const totalOf = (subject, count, sum) => ({ subject, text: `${count} readings, in all ${sum}` });

function totals(parts) {
  return [...Map.groupBy(parts, ({ subject }) => subject)].map(([subject, group]) => {
    const add = (key) => group.reduce((total, part) => total + part[key], 0);
    return totalOf(subject, add("count"), add("sum"));
  });
}

export const TAKERS = {
  "a log": logTaker("all", {}, async (site) => [await replay(site, "all"), stored(site)]),
  "a compacted log": logTaker("latest", { compact: true, segmentBytes: "4KiB" }, async (site) => [
    await Array.fromAsync(await site.client.log("latest").last(), fromRecord),
    newest(stored(site)),
  ]),
  "a log's consumer": {
    store: "all",
    kind: "log",
    configure({ options, filter }) {
      options.logs.all = { subjects: [filter] };
      options.jetstream = true;
    },
    prepare: (site) => addWorker(site, "all"),
    kept: (site) => work(site, "all"),
  },
  "a stream": streamTaker(
    "S",
    (site) => addStream(site, { name: "S" }),
    async (site) => [await replay(site, "S"), stored(site)],
  ),
  "a work queue": streamTaker(
    "Q",
    (site) =>
      addStream(site, { name: "Q", retention: "workqueue" }).then(() => addWorker(site, "Q")),
    (site) => work(site, "Q"),
  ),
  "a bucket": {
    root: "$KV.b",
    ...streamTaker("KV_b", ({ nc }) => new Kvm(nc).create("b"), async (site) => {
      const bucket = await new Kvm(site.nc).open("b"), found = [];
      for (const { subject } of newest(site.sent)) {
        const entry = await bucket.get(subject.slice("$KV.b.".length));
        if (entry) found.push({ subject, text: entry.string() });
      }
      return [found, newest(stored(site))];
    }),
  },
  "plain forwarding": forwarding({}),
  "packed forwarding": forwarding({ packed: true }),
  "forwarding with keep": forwarding({ keep: true }, { kept: forwardedAndKept }),
  "forwarding of changes": forwarding({ changesOnly: true }),
  "a rollup": {
    configure: ({ options, filter }) =>
      options.rollups = [{ subjects: [filter], windows: ["20ms"] }],
    async prepare(site) {
      site.summaries = [];
      site.client.subscribe("rollup.>", (message) => {
        site.summaries.push({ ...message.json(), subject: message.subject.slice(12) });
      });
      await site.client.flush();
    },
    live: ({ summaries, published }) => [
      totals(summaries),
      totals(published.map(({ subject, text }) => ({ subject, count: 1, sum: Number(text) }))),
    ],
  },
  "a mirror that publishes": {
    needsHubStream: true,
    configure: ({ options, name }) => options.mirrors = [{ stream: name, publish: true }],
    kept: async (site) => [
      (await replay(site, site.name))
        .map(({ subject, text }) => ({ subject: subject.slice(site.prefix.length + 1), text })),
      owedToHub(site),
    ],
  },
  "an MQTT session": {
    async prepare(site) {
      const device = await site.device(kept("sleeper"));
      await device.subscribe(topicOf(site.filter), { qos: 1 });
      await device.leave();
    },
    async kept(site) {
      site.sleeper ??= { device: await site.device(kept("sleeper")), found: [] };
      const { device, found } = site.sleeper, packets = await device.drain();
      await device.acknowledge(packets.filter(({ qos }) => qos === 1));
      found.push(...packets.map(fromPacket));
      return [found, site.published];
    },
  },
  "retained messages": {
    configure: (site) => site.retains = true,
    async kept(site) {
      const device = await site.device();
      await device.subscribe(topicOf(site.filter));
      const found = (await device.drain()).filter(({ retain }) => retain).map(fromPacket);
      await device.close();
      return [found, newest(site.sent.filter(({ source }) => source.startsWith("qos")))];
    },
  },
  "live events": {
    prepare: async (site) => site.events = await listen(site, site.filter),
    live: ({ events, published }) => [events, published],
  },
  "a store's events": {
    needsStore: true,
    async kept(site) {
      // A bucket, a compacted log and a forwarded log give up what others keep.
      const store = site.stores.find((name) => ["all", "S"].includes(name));
      return [site.stored ??= await listen(site, `${site.filter}?log=${store}`), stored(site)];
    },
  },
  "a purge": {
    isPurge: true,
    // Streams that are not logs are purged through JetStream alone.
    purges: ["log"],
    configure: (site) => site.purge = "forced",
    async act({ relay, stores, root }) {
      await using admin = await relay.connect();
      for (const store of stores) {
        await admin.log(store).purge({ subject: `${root}.*.b`, force: true });
      }
    },
  },
  "a purge through JetStream": {
    isPurge: true,
    purges: ["log", "stream"],
    configure: (site) => Object.assign(site, { purge: "hidden" }).options.jetstream = true,
    async act({ nc, stores, root }) {
      const { streams } = await jetstreamManager(nc);
      for (const store of stores) await streams.purge(store, { filter: `${root}.*.b` });
    },
  },
};

/** The takers to run for a pair, with a log for one that needs it, or nothing if they cannot meet. */
export function meeting(a, b) {
  const has = (test) => [a, b].some(test), stream = [a, b].find(({ kind }) => kind === "stream");
  if (a !== b && a.isPurge && b.isPurge) return;
  if (stream) {
    // A stream may not share subjects with a log or another stream.
    if (has((each) => each !== stream && each.store)) return;
    if (has(({ purges }) => purges && !purges.includes("stream"))) return;
    if (has(({ needsStore }) => needsStore) && stream.store !== "S") return;
    // A bucket's subjects do not cross the link.
    if (stream.root && has(({ needsHubStream }) => needsHubStream)) return;
    return [...new Set([a, b])];
  }
  const needsLog = has(({ needsStore }) => needsStore) ||
    has(({ isPurge }) => isPurge) && !has(({ store }) => store);
  return [...new Set([a, b, ...needsLog ? [TAKERS["a log"]] : []])];
}
