import { readings } from "../../../src/services/monitor/catalogue.ts";
import { assert, assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { freePort, tempDir } from "../../support/processes.ts";
import { pub, RawClient } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { flood, monitored, samples, TIGHT_LIMITS } from "./harness.ts";

const pick = (object, keys) => Object.fromEntries(keys.split(" ").map((key) => [key, object[key]]));
const TRAFFIC = "in_msgs out_msgs in_bytes out_bytes";

natsTest("The same traffic gives the same fields as in nats-server", async () => {
  async function observe(port, url) {
    const hello = { name: "till", lang: "raw", version: "1.2" };
    using client = await RawClient.connect(port, "SUB a.* workers 7\r\nUNSUB 7 50\r\n", hello);
    await client.exchange(pub("a.b", "12345") + pub("a.c", "123") + pub("other", "1"));
    const [varz, connz, subsz, leafz, healthz] = await Promise.all(
      ["varz", "connz?subs=1", "subsz?subs=1", "leafz", "healthz"]
        .map(async (path) => (await fetch(`${url}/${path}`)).json()),
    );
    const subscription = subsz.subscriptions_list.find(({ subject }) => subject === "a.*");
    const [connection] = connz.connections;
    assertEquals(connection.protocol, port === relay.port ? "nats" : undefined);
    assertEquals(subscription.cid, connection.cid);
    return [
      pick(varz, `${TRAFFIC} connections slow_consumers max_payload max_control_line leafnodes`),
      pick(connz, "num_connections total offset limit"),
      pick(connection, `${TRAFFIC} ip name lang version subscriptions subscriptions_list`),
      pick(subscription, "subject qgroup sid msgs max"),
      pick(leafz, "leafnodes"),
      healthz,
    ];
  }
  const httpPort = freePort();
  await using nats = await startNatsServer({ config: `http: "127.0.0.1:${httpPort}"` });
  await using relay = await monitored();
  const ours = await observe(relay.port, relay.monitorUrl);
  assertEquals(ours, await observe(nats.port, `http://127.0.0.1:${httpPort}`));
  assertEquals(ours[0].in_bytes, 9);
});

Deno.test("Pages of connections and subscriptions cover each exactly once", async () => {
  await using relay = await monitored();
  using clients = new DisposableStack();
  for (let i = 0; i < 7; i++) {
    const subs = Array.from({ length: i }, (_, j) => `SUB s.${i}.${j} ${j}\r\n`).join("");
    clients.use(await RawClient.connect(relay.port, subs));
  }
  async function paged(path, key, limit) {
    const all = [];
    for (let offset = 0;; offset += limit) {
      const page = await relay.json(`${path}&limit=${limit}&offset=${offset}`);
      assert(page[key].length <= limit);
      if (page[key].length === 0) return assertEquals(all.length, page.total) ?? all;
      all.push(...page[key]);
    }
  }
  for (const limit of [1, 3, 100]) {
    const cids = async (sort) =>
      (await paged(`/connz?sort=${sort}`, "connections", limit)).map(({ cid }) => cid);
    assertEquals(await cids("cid"), [1, 2, 3, 4, 5, 6, 7]);
    assertEquals(await cids("subs"), [7, 6, 5, 4, 3, 2, 1]);
    const subscriptions = await paged("/subsz?subs=1", "subscriptions_list", limit);
    assertEquals(new Set(subscriptions.map(({ subject }) => subject)).size, 21);
  }
  const { connections } = await relay.json("/connz?cid=3&subs=1");
  assertEquals(connections.map((each) => each.subscriptions_list), [["s.2.0", "s.2.1"]]);
});

Deno.test("No answer grows without bound, and a bad parameter is named", async () => {
  await using relay = await monitored();
  const subs = Array.from({ length: 5000 }, (_, i) => `SUB s.${i} ${i}\r\n`).join("");
  using _client = await RawClient.connect(relay.port, subs);
  const page = await relay.json("/subsz?subs=1&limit=999999");
  assertEquals([page.total, page.limit, page.subscriptions_list.length], [5000, 4096, 4096]);
  const [connection] = (await relay.json("/connz?subs=1")).connections;
  assertEquals([connection.subscriptions, connection.subscriptions_list.length], [5000, 4096]);
  for (const path of ["connz?limit=x", "connz?sort=x", "subsz?offset=1.5", "history?range=1y"]) {
    const { status, text } = await relay.get(`/${path}`);
    assertEquals(status, 400);
    assertMatch(text, new RegExp(`for ${/\?(\w+)/.exec(path)[1]}`));
  }
});

Deno.test("Every number of relay.stats() is a metric", async () => {
  await using dir = await tempDir();
  await using relay = await monitored({
    name: "shop",
    dataDir: dir.path,
    logs: { a: { subjects: ["a"], forward: true }, b: { subjects: ["b"] } },
    uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`] },
    rollups: [{ subjects: ["a"], windows: ["1m"] }],
  });
  await using client = await relay.connect();
  for (const subject of ["a", "b", "b"]) await client.append(subject, "1");

  // A distinct value for each shows which ones the catalogue leaves out.
  const names = [];
  const marked = JSON.parse(JSON.stringify(relay.stats()), (key, value) => {
    return typeof value === "number" ? 1000 * names.push(key) : value;
  });
  const values = readings(marked)
    .map(({ metric, value }) => metric.endsWith("_seconds") ? value : value / 1000);
  assertEquals(names.filter((_, i) => !values.includes(i + 1)), []);

  const { text, headers } = await relay.get("/metrics"), found = samples(text);
  assertMatch(headers.get("content-type"), /^text\/plain; version=0\.0\.4/);
  assertMatch(text, /^# TYPE skerry_in_messages_total counter$/m);
  assertMatch(text, /^# TYPE skerry_log_disk_bytes gauge$/m);
  const expected = {
    "skerry_in_messages_total": 3,
    'skerry_log_last_offset{log="a"}': 1,
    'skerry_log_last_offset{log="b"}': 2,
    'skerry_forward_backlog_messages{log="a"}': 1,
    "skerry_rollup_readings_total": 1,
    "skerry_uplink_up": 0,
    "skerry_healthy": 0,
  };
  assertEquals(pick(found, Object.keys(expected).join(" ")), expected);
});

Deno.test("A frozen reader shows as pending bytes, and then by name as a slow consumer", async () => {
  await using relay = await monitored({ limits: TIGHT_LIMITS });
  using _idle = await RawClient.connect(relay.port);
  using _frozen = await RawClient.connect(relay.port, "SUB flood 1\r\n", { name: "frozen" });
  await flood(relay, async () => (await relay.json("/healthz")).warnings);
  const [first] = (await relay.json("/connz?sort=pending")).connections;
  assertEquals([first.name, first.lagging, first.pending_bytes > 1e6], ["frozen", true, true]);

  await flood(relay, () => relay.stats().slowConsumers > 0);
  const { status, warnings } = await relay.json("/healthz");
  assertEquals(status, "ok");
  assertMatch(warnings.join(), /Slow consumers cut off \(1 in all/);
  const { tables } = await relay.json("/overview");
  assertEquals(
    tables.find(({ title }) => title === "Slow consumers").rows[0].cells[0],
    "#2 frozen",
  );
});

natsTest("/leafz and /healthz follow the uplink", async () => {
  const leafPort = freePort();
  await using hub = await startNatsServer({
    config: `server_name: hub\nleafnodes { listen: "127.0.0.1:${leafPort}" }`,
  });
  await using relay = await monitored({ uplink: { urls: [`nats-leaf://127.0.0.1:${leafPort}`] } });
  await until(async () => (await relay.get("/healthz")).status === 200);
  const [leaf] = (await relay.json("/leafz")).leafs;
  assertEquals(pick(leaf, "name ip port"), { name: "hub", ip: "127.0.0.1", port: leafPort });

  await hub.stop("SIGKILL");
  await until(async () => (await relay.get("/healthz")).status === 503);
  assertMatch((await relay.json("/healthz")).error, /uplink has been down/);
  assertEquals((await relay.get("/healthz?local=true")).status, 200);
  const { leafnodes, skerry } = await relay.json("/leafz");
  assertEquals([leafnodes, skerry.uplink.state], [0, "down"]);
});

Deno.test("No answer holds a password or a token", async () => {
  await using relay = await monitored({
    auth: { user: "ann", password: "secret-1" },
    uplink: { urls: [`nats-leaf://site:secret-2@127.0.0.1:${freePort()}`] },
    monitor: { token: "secret-3" },
  });
  using _client = await RawClient.connect(relay.port, "", { user: "ann", pass: "secret-1" });
  await until(() => relay.stats().uplink.lastError);
  let all = "";
  for (const path of ["", "healthz", "varz", "connz", "subsz", "leafz", "metrics", "overview"]) {
    all += (await relay.get(`/${path}`, { headers: { authorization: "Bearer secret-3" } })).text;
  }
  assertMatch(all, /"authorized_user":"ann"/);
  assertNotMatch(all, /secret/);
});
