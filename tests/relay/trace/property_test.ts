import { kept, mqttRelay } from "../../protocols/mqtt/device.ts";
import { World } from "../../services/uplink/link/hub.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { seededRandom } from "../../support/random.ts";
import { pub, RawClient } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { login, trace, user } from "./harness.ts";

const SITES = 8, MESSAGES = 40, USERS = ["u0", "u1", "u2"];
/** `_i` and `$KV` are routed by caches of their own, and no topic maps to `x/y`. */
const FIRST = ["a", "a", "b", "b", "_i", "$KV"], LATER = ["a", "a", "b", "b", "x/y"];

function generators(seed) {
  const { below } = seededRandom(seed), pick = (list) => list[below(list.length)];
  const tokens = () => [pick(FIRST), ...times(below(3), () => pick(LATER))];
  const filter = () => {
    const parts = tokens().map((token) => below(3) === 0 ? "*" : token);
    return (below(2) === 0 ? parts.with(-1, ">") : parts).join(".");
  };
  // No rule stops `sync`, by which the test knows that the link has carried all before it.
  const narrow = () => `${pick(FIRST)}.${pick([">", "*", "a", "b.>", "*.a"])}`;
  const rule = () =>
    pick([{}, { deny: [narrow()] }, {
      allow: ["sync", "*", ...times(3, filter)],
      deny: [narrow()],
    }]);
  return { below, pick, subject: () => tokens().join("."), filter, narrow, rule };
}

const topicOf = (filter) =>
  filter.replace("x/y", "x").replaceAll(".", "/").replaceAll("*", "+").replace(">", "#");

/** Compares traces with real publishes at one random site, and adds what it has seen to `seen`. */
async function compare(world, hub, seed, seen) {
  const { below, pick, subject, filter, narrow, rule } = generators(seed), out = rule();
  const prefix = pick([undefined, "site"]), atHub = (text) => prefix ? `${prefix}.${text}` : text;
  await using site = await mqttRelay({
    name: `shop-${seed}`,
    dataDir: await world.dir(),
    auth: { users: USERS.map((name) => user(name, { publish: rule(), subscribe: rule() })) },
    logs: { one: { subjects: [filter()] }, up: { subjects: [narrow()], forward: true } },
    rollups: [{ subjects: [filter()], windows: ["1h"] }],
    uplink: { urls: [hub.leafUrl], prefix, allow: { out: out.allow }, deny: { out: out.deny } },
  });
  using stack = new DisposableStack();
  const { relay } = site, admin = await relay.connect(), clients = {}, devices = {};
  const centre = stack.use(await RawClient.connect(hub.port));
  for (const name of USERS) {
    clients[name] = stack.use(await RawClient.connect(relay.port, "", login(name)));
    await clients[name].exchange(
      times(3, (i) => `SUB ${filter()} ${pick(["", "", "q"])} ${i}\r\n`).join(""),
    );
    const credentials = { username: name, password: "p" };
    devices[name] = await site.device(5, { clientId: `m${name}`, ...credentials });
    await devices[name].subscribe(topicOf(filter()));
    const away = await site.device(5, { ...kept(`away${name}`), ...credentials });
    await away.subscribe(topicOf(filter()), { qos: below(2) });
    await away.leave();
  }
  const wanted = [
    ...times(3, (i) => `${atHub(filter())} ${pick(["", "q"])} ${i}`),
    `${atHub("sync")} s`,
  ];
  await centre.exchange(wanted.map((each) => `SUB ${each}\r\n`).join(""));
  await until(async () =>
    (await trace(admin, "sync")).steps.some(({ why }) => /crosses live/.test(why))
  );

  const counts = () => {
    const { logs, rollups, mqtt } = relay.stats();
    const stored = { one: logs.one.appended, up: logs.up.appended };
    return { ...stored, rollup: rollups.readings, away: mqtt.queued };
  };
  const isSynced = () => Object.values(relay.stats().logs).every((log) => log.pendingBytes === 0);
  const senders = {};
  for (const name of USERS) {
    senders[name] = stack.use(await RawClient.connect(relay.port, "", login(name)));
  }
  for (let i = 0; i < MESSAGES; i++) {
    const text = subject(),
      by = pick(USERS),
      { steps } = await trace(admin, text, { user: by, as: "subject" });
    const context = `seed ${seed}, ${by} on ${text}: ${JSON.stringify(steps, null, 1)}`;
    const said = (kind, outcome, name = "") =>
      steps.filter((step) =>
        step.kind === kind && step.outcome === outcome && step.name.includes(name)
      );
    const check = (actual, expected) => assertEquals(Number(actual), expected.length, context);
    for (const { kind, outcome } of steps) seen.add(`${kind} ${outcome}`);

    await until(isSynced);
    const before = counts(), sentBefore = relay.stats().uplink.sentMessages;
    check((await senders[by].exchange(pub(text, "1"))).length, said("User", "no"));
    // `$KV` is sent to any hub, whose own JetStream takes it unseen.
    const isUnseen = text.startsWith("$KV.");
    if (isUnseen && !steps.some(({ kind }) => kind === "Forwarding")) {
      assert(
        said("Uplink", "yes").length === 0 || relay.stats().uplink.sentMessages > sentBefore,
        context,
      );
    }
    await until(isSynced);
    const after = counts();
    for (const log of ["one", "up"]) check(after[log] - before[log], said("Log", "yes", log));
    check(after.rollup - before.rollup, said("Rollup", "yes"));
    // One with no topic is queued as well, and given up when the client is back.
    const unmapped = said("Subscriber", "no", "away").filter(({ why }) =>
      /no MQTT topic/.test(why)
    );
    check(after.away - before.away, [...said("Subscriber", "yes", "away"), ...unmapped]);
    let shared = 0;
    for (const name of USERS) {
      const got = (await clients[name].exchange()).filter((each) =>
        each.startsWith(`MSG ${text} `)
      ).length;
      const extra = got - said("Subscriber", "yes", ` ${name} (NATS`).length;
      assert(
        extra === 0 || (extra === 1 && said("Queue group", "in turn", name).length > 0),
        context,
      );
      shared += extra;
      check((await devices[name].drain()).length, said("Subscriber", "yes", ` m${name} (MQTT`));
    }
    check(shared, said("Queue group", "in turn").slice(0, 1));

    admin.publish("sync", "");
    await admin.flush();
    const crossed = new Set();
    for (let frame; !/ s \d/.test(frame = await centre.next());) {
      const [kind, name] = frame.split(" ");
      // Forwarding has requests of its own, and sends with headers.
      if (kind === "MSG" && name.endsWith(text)) crossed.add(name);
    }
    for (const name of USERS) await Promise.all([clients[name].exchange(), devices[name].drain()]);
    if (!isUnseen) {
      assertEquals(
        [...crossed],
        said("Uplink", "yes").map(({ name }) => name),
        context,
      );
    }
  }
}

natsTest("A trace says where a real publish goes, at random sites", async () => {
  const seen = new Set();
  for (let seed = 1; seed <= SITES; seed++) {
    await using world = new World();
    await compare(world, await world.hub(), seed, seen);
  }
  const both = ["User", "Subscriber", "Uplink"].flatMap((kind) => [`${kind} yes`, `${kind} no`]);
  const others = ["Queue group in turn", "Log yes", "Rollup yes", "Forwarding later"];
  assertEquals([...both, ...others].filter((each) => !seen.has(each)), []);
});
