// Makes the same random calls on a relay and on nats-server, and compares every answer.
import { assertEquals } from "../../support/assert.ts";
import { NATS_SERVER_VERSION, startNatsServer } from "../../support/nats_server.ts";
import { tempDir } from "../../support/processes.ts";
import { seededRandom } from "../../support/random.ts";
import { deliveryOf, headersOf, SECOND, startSite, stockClient } from "./harness.ts";

/** The relay follows 2.11. What an older peer lacks, or does otherwise, is left out for it. */
const IS_CURRENT = Number(NATS_SERVER_VERSION?.split(".")[1]) >= 11;

const pick = (object, ...keys) => Object.fromEntries(keys.map((key) => [key, object?.[key]]));
const headerList = (headers) =>
  [...headers ?? []].filter(([name]) => name !== "Nats-Time-Stamp").sort();

function streamOf({ config, state }) {
  const shared = ["name", "subjects", "retention", "storage", "discard", "duplicate_window"];
  const limits = ["max_msgs", "max_bytes", "max_msgs_per_subject", "max_msg_size", "max_consumers"];
  const { metadata: _, ...whole } = config;
  return {
    config: IS_CURRENT ? whole : pick(config, ...shared, ...limits, "deny_delete", "allow_direct"),
    ...pick(state, "messages", "bytes", "last_seq", "subjects", "num_subjects", "consumer_count"),
    ...state.messages > 0 && pick(state, "first_seq", "num_deleted", "deleted"),
  };
}

function consumerOf({ config, delivered, ack_floor, ...info }) {
  const { metadata: _, name: __, ...settings } = config;
  return {
    settings,
    deliveries: delivered.consumer_seq,
    ...pick(info, "name", "num_pending", "num_ack_pending", "num_redelivered"),
    // Until then, nats-server's floor may stay behind after a redelivery.
    ...info.num_ack_pending === 0 && IS_CURRENT && { settled: ack_floor.consumer_seq },
  };
}

/** Once a consumer runs, an older peer counts what is pending in a race with its publishers. */
const withoutRacing = (field, all) => IS_CURRENT ? all : { ...all, [field]: undefined };

function deliveredOf(message) {
  const numbers = withoutRacing("pending", deliveryOf(message));
  return [message.subject, message.string(), numbers, headerList(message.headers)];
}

function messageOf(message) {
  return message && { ...pick(message, "seq", "subject"), text: message.string() };
}

/**
 * Makes up calls. Each is given `held`, the messages that its side has been delivered.
 *
 * nats-server miscounts, and may skip a message, when others are removed under a consumer. So a
 * stream either `removes` by every means and has short-lived consumers, or has lasting ones.
 * The crash rounds and consumers_test.ts cover the two together.
 */
function callsOn(name, { below, oneIn, pick: choose }, removes) {
  const model = { last: 0 };
  const subject = () => `${name}.${choose(["a", "b", "c"])}.${below(3)}`;
  const filter = () =>
    choose([subject(), `${name}.${choose(["a", "b"])}.*`, `${name}.*.${below(3)}`]);
  const seq = () => Math.max(1, model.last + 1 - below(8));
  const consumer = () => `c${below(3)}`;
  // nats-server applies its limits before a rollup, and so drops more than it must.
  const rollsUp = removes && oneIn(3), maxPerSubject = removes ? choose([-1, -1, 1, 3]) : -1;
  const limits = (mayRefuse) =>
    !removes || rollsUp ? {} : {
      max_msgs: choose([-1, -1, 6, 20]),
      max_bytes: choose([-1, -1, -1, 700]),
      max_msg_size: choose([-1, -1, 90]),
      // It refuses a value that is just as large as the one that it would replace.
      discard: mayRefuse && maxPerSubject < 0 ? choose(["old", "new"]) : "old",
    };
  const config = {
    name,
    subjects: [`${name}.>`],
    storage: choose(removes && !IS_CURRENT ? ["file"] : ["file", "file", "memory"]),
    retention: removes ? "limits" : choose(["limits", "workqueue", "interest"]),
    allow_rollup_hdrs: rollsUp,
    allow_direct: true,
    max_msgs_per_subject: maxPerSubject,
    ...limits(true),
  };
  const isLimits = config.retention === "limits";
  const publish = () => {
    const to = subject(), text = "x".repeat(below(40)), values = {};
    if (oneIn(5) && (IS_CURRENT || config.retention !== "interest")) {
      values["Nats-Msg-Id"] = `id${below(12)}`;
    }
    if (oneIn(10)) values["Nats-Expected-Last-Sequence"] = seq();
    if (oneIn(10)) values["Nats-Expected-Last-Subject-Sequence"] = choose([0, seq()]);
    if (oneIn(20)) values["Nats-Expected-Stream"] = choose([name, "other"]);
    if (oneIn(20) && IS_CURRENT) values["Nats-Expected-Last-Msg-Id"] = `id${below(12)}`;
    if (oneIn(20) && removes) values["Nats-Rollup"] = choose(["sub", "sub", "all"]);
    return [["publish", to, text.length, values], async ({ js }) => {
      const ack = await js.publish(to, text, { headers: headersOf(values) });
      model.last = Math.max(model.last, ack.seq);
      return pick(ack, "stream", "seq", "duplicate");
    }];
  };
  const others = {
    info: () => [
      [],
      async ({ jsm }) =>
        streamOf(await jsm.streams.info(name, { deleted_details: true, subjects_filter: ">" })),
    ],
    update(change = limits(IS_CURRENT)) {
      return [[change], async ({ jsm }) => streamOf(await jsm.streams.update(name, change))];
    },
    get(
      query = choose([{ seq: seq() }, { last_by_subj: filter() }, {
        seq: seq(),
        next_by_subj: filter(),
      }]),
    ) {
      return [[query], async ({ jsm }) => messageOf(await jsm.streams.getMessage(name, query))];
    },
    direct(query = choose([{ seq: seq() }, { last_by_subj: subject() }])) {
      return [[query], async ({ jsm }) => {
        const message = await jsm.direct.getMessage(name, query);
        return [messageOf(message), headerList(message?.header)];
      }];
    },
    remove(at = seq(), erases = oneIn(2)) {
      return [[at], async ({ jsm }) => {
        const found = await jsm.streams.getMessage(name, { seq: at });
        const newest = found && await jsm.streams.getMessage(name, { last_by_subj: found.subject });
        // nats-server cannot find a subject's newest message once a newer one has been deleted.
        return newest?.seq !== at && await jsm.streams.deleteMessage(name, at, erases);
      }];
    },
    purge(
      what = choose([
        { filter: filter() },
        { filter: filter(), keep: 1 },
        { seq: seq() },
        undefined,
      ]),
    ) {
      if (what?.seq === 1) what = undefined;
      return [[what], async ({ jsm }) => pick(await jsm.streams.purge(name, what), "purged")];
    },
    addConsumer() {
      const policy = choose(["all", "all", "all", "new", "last", "by_start_sequence"]);
      const wanted = {
        durable_name: consumer(),
        ack_policy: choose(["explicit", "explicit", "explicit", "all"]),
        ack_wait: 600 * SECOND,
        deliver_policy: isLimits ? policy : "all",
        max_ack_pending: 1000,
        headers_only: oneIn(6),
        ...oneIn(2) && (IS_CURRENT || isLimits) && { filter_subject: filter() },
        ...policy === "by_start_sequence" && isLimits &&
          { opt_start_seq: Math.min(seq(), model.last) || 1 },
      };
      return [[wanted], async ({ jsm, pull }, held) => {
        await jsm.consumers.delete(name, wanted.durable_name).catch(() => {});
        held.delete(wanted.durable_name);
        const added = consumerOf(await jsm.consumers.add(name, wanted));
        if (!removes) return added;
        const messages = await pull(name, wanted.durable_name);
        await jsm.consumers.delete(name, wanted.durable_name);
        return [added, messages.map(deliveredOf)];
      }];
    },
    consumerInfo: (
      which = consumer(),
    ) => [
      [which],
      async ({ jsm }) =>
        withoutRacing("num_pending", consumerOf(await jsm.consumers.info(name, which))),
    ],
    pull: (which = consumer(), batch = 1 + below(5)) => [[which, batch], async (side, held) => {
      await side.jsm.consumers.info(name, which);
      const messages = await side.pull(name, which, batch);
      held.set(which, [...held.get(which) ?? [], ...messages]);
      return messages.map(deliveredOf);
    }],
    settle: (
      which = consumer(),
      at = below(4),
      how = choose(["+ACK", "+ACK", "+ACK", "-NAK", "+TERM", "+WPI"]),
    ) => [
      [which, at, how],
      async ({ nc }, held) => {
        const [message] = held.get(which)?.splice(at, 1) ?? [];
        return message &&
          [deliveryOf(message).seq, (await nc.request(message.reply, how)).string()];
      },
    ],
  };
  const rare = removes ? ["update", "remove", "remove", "purge", "addConsumer"] : ["addConsumer"];
  const usual = ["info", "get", "direct"];
  if (!removes) usual.push("consumerInfo", "pull", "pull", "settle", "settle", "settle");
  return {
    create: [["create", config], async ({ jsm }) => streamOf(await jsm.streams.add(config))],
    next() {
      if (oneIn(removes ? 2 : 3)) return publish();
      const kind = choose(oneIn(removes ? 3 : 12) ? rare : usual);
      const [details, run] = others[kind]();
      return [[kind, ...details], run];
    },
  };
}

function bucketCalls(name, { below, pick: choose }) {
  const options = { history: choose([1, 2, 5]), storage: choose(["file", "memory"]) };
  const entryOf = (entry) => entry && [entry.key, entry.revision, entry.operation, entry.string()];
  let revision = 0;
  const calls = {
    put: (kv, key, value) => kv.put(key, value),
    create: (kv, key, value) => kv.create(key, value),
    update: (kv, key, value, at) => kv.update(key, value, at),
    delete: (kv, key) => kv.delete(key),
    purge: (kv, key) => kv.purge(key),
    get: async (kv, key) => entryOf(await kv.get(key)),
    keys: async (kv) => (await Array.fromAsync(await kv.keys())).sort(),
    history: async (kv, key) => (await Array.fromAsync(await kv.history({ key }))).map(entryOf),
    status: async (kv) => pick(await kv.status(), "values", "history", "size"),
  };
  return {
    create: [
      ["bucket", options],
      async ({ kvm }, held) => void held.set("kv", await kvm.create(name, options)),
    ],
    next() {
      const kind = choose(["put", "put", ...Object.keys(calls)]);
      const given = [`k.${below(5)}`, `v${below(100)}`, Math.max(1, revision - below(3))];
      return [[kind, ...given], async (_, held) => {
        const answer = await calls[kind](held.get("kv"), ...given);
        if (typeof answer === "number") revision = answer;
        return answer;
      }];
    },
  };
}

/** Throws at the first difference, with the calls that led to it. Otherwise it counts what it compared. */
export async function compareWithNatsServer(seeds, callsEach) {
  await using ours = await tempDir(), theirs = await tempDir();
  await using server = await startNatsServer({ args: ["-js", "-sd", theirs.path] });
  await using site = await startSite({ dataDir: ours.path }), peer = await stockClient(server.url);
  const counts = { answers: 0, errors: 0 };
  for (const seed of seeds) {
    const random = seededRandom(seed), held = [new Map(), new Map()], history = [];
    const script = seed % 5 === 4
      ? bucketCalls(`B${seed}`, random)
      : callsOn(`S${seed}`, random, seed % 5 < 2);
    for (let i = 0; i <= callsEach; i++) {
      const [call, run] = i === 0 ? script.create : script.next();
      const [got, expected] = await Promise.all(
        [site, peer].map((side, j) =>
          run(side, held[j]).catch((error) => ({ error: error.code ?? error.message }))
        ),
      );
      history.push(`${JSON.stringify(call)} => ${JSON.stringify(expected)}`);
      const story = `Seed ${seed}:\n${history.join("\n")}\nThe relay gave: ${JSON.stringify(got)}`;
      assertEquals(got, expected, story);
      counts[expected?.error ? "errors" : "answers"]++;
    }
  }
  return counts;
}

if (import.meta.main) {
  const [first = 0, count = 200] = Deno.args.map(Number);
  console.log(await compareWithNatsServer(Array.from({ length: count }, (_, i) => first + i), 150));
}
