// What users build on. A release may add to these lists, and must never take from them.
import { readdirSync } from "node:fs";
import * as skerryModule from "../mod.ts";
import { metrics as fleetMetrics } from "../src/hub/fleet/metrics.ts";
import { routesOf as fleetRoutes } from "../src/hub/fleet/routes.ts";
import { readSite } from "../src/hub/fleet/site.ts";
import { statusOf } from "../src/services/status/status.ts";
import { startHub } from "./services/uplink/forward/hub.ts";
import { assert, assertEquals } from "./support/assert.ts";
import { natsTest } from "./support/nats_server.ts";
import { ROOT, skerry, spawn, tempDir } from "./support/processes.ts";
import { until } from "./support/wait.ts";

/** Compares with a golden file that has one name to a line, so that a change reads as a diff. */
function assertPinned(file, names) {
  const path = `tests/golden/${file}`, found = new Set(names);
  const pinned = new Set(Deno.readTextFileSync(ROOT + path).trim().split(/\r?\n/));
  const gone = [...pinned.difference(found)], added = [...found.difference(pinned)];
  assert(gone.length === 0, `Users may rely on these, which are gone:\n${gone.join("\n")}`);
  assert(
    added.length === 0,
    `If these are to stay for ever, add them to ${path}:\n${added.join("\n")}`,
  );
}

async function outputOf(run) {
  assertEquals((await run.status).code, 0, run.stderr);
  return run.stdout;
}

/** The members of a class or an interface, or the strings of a union. */
function membersOf({ properties = [], methods = [], tsType }) {
  const choices = tsType?.kind === "union" ? tsType.value : [];
  return [
    ...[...properties, ...methods].map(({ name }) => `.${name}`),
    ...choices.filter(({ kind }) => kind === "literal").map(({ repr }) => ` "${repr}"`),
  ];
}

Deno.test("The package exports the pinned values, types and members", async () => {
  assertEquals(Object.keys(skerryModule), ["RelayError", "connect", "startRelay"]);
  const { exports } = JSON.parse(Deno.readTextFileSync(`${ROOT}deno.json`));
  assertEquals(Object.keys(exports), [".", "./cli"]);

  const json = await outputOf(spawn(Deno.execPath(), ["doc", "--json", "mod.ts"], { cwd: ROOT }));
  const [{ symbols }] = Object.values(JSON.parse(json).nodes);
  const names = symbols.flatMap(({ name, declarations }) => [
    name,
    ...declarations.flatMap(({ def }) => membersOf(def)).map((member) => name + member),
  ]);
  assertPinned("public_exports.txt", names);
});

Deno.test("The commands have the pinned arguments and flags", async () => {
  const helpOf = (...command) => outputOf(skerry([...command, "--help"]));
  async function helpsUnder(...command) {
    const help = await helpOf(...command);
    const inner =
      help.split("Commands:")[1]?.split("\n\n")[0].match(/(?<=^ {2})(?!help)[\w-]+/gm) ?? [];
    return [help, ...await Promise.all(inner.map((name) => helpsUnder(...command, name)))].flat();
  }
  const names = (await helpsUnder()).flatMap((help) => {
    const [, usage, command] = /^Usage: ((.+?) \[options\].*)/.exec(help);
    const flags = help.match(/(?<=^ {2})-\S+( \S+)*/gm);
    return [usage, ...flags.map((flag) => `${command} ${flag}`)];
  });
  assertPinned("public_flags.txt", names);
});

/** The path of every field. All items of a list share one. */
function fieldsOf(value, path) {
  if (Array.isArray(value)) return value.flatMap((item) => fieldsOf(item, `${path}[]`));
  if (typeof value !== "object") return [];
  return Object.entries(value)
    .flatMap(([key, inner]) => [`${path}.${key}`, ...fieldsOf(inner, `${path}.${key}`)]);
}

/** Each metric's name, labels and type. */
async function metricsIn(response) {
  const text = await response.text();
  const names = [...text.matchAll(/^# TYPE (\w+) (\w+)\n\1(\{.*\})?/gm)]
    .map(([, name, type, labels = ""]) => `${name}${labels.replace(/="[^"]*"/g, "")} ${type}`);
  assertEquals(names.length, text.match(/^# TYPE/gm).length);
  return names;
}

/** These only feed our own pages and `skerry status`, and may change in any release. */
const PAGE_ROUTES = ["/overview", "/history", "/subjects", "/subject", "/trace"];

Deno.test("HTTP, the monitor and the fleet have the pinned routes", async () => {
  const options = { port: 0, rest: { port: 0 }, monitor: { port: 0 }, logging: { level: "off" } };
  await using relay = await skerryModule.startRelay(options);
  async function ask(url, method) {
    const response = await fetch(url, { method });
    return { status: response.status, headers: response.headers, text: await response.text() };
  }
  // Each server lists its routes to whoever asks for one that it lacks.
  const listedAt = async (url) => (await ask(`${url}/missing`)).text.match(/(?<= )\/[\w/]*/g);
  const isLasting = (path) => !PAGE_ROUTES.includes(path), names = [];
  for (const path of await listedAt(relay.restUrl)) {
    const { headers } = await ask(`${relay.restUrl}${path}a`, "DELETE");
    names.push(`rest ${headers.get("allow")} ${path}`);
  }
  for (const path of (await listedAt(relay.monitorUrl)).filter(isLasting)) {
    assertEquals((await ask(relay.monitorUrl + path)).status, 200, path);
    names.push(`monitor GET ${path}`);
  }
  const ofFleet = Object.keys(fleetRoutes().endpoints).filter(isLasting);
  assertPinned("public_routes.txt", [...names, ...ofFleet.map((path) => `fleet GET ${path}`)]);
});

// Users name them in permissions, and other releases speak on them. One with a last dot is a prefix.
Deno.test("The code names the pinned subjects under $SKERRY", () => {
  const subjects = readdirSync(`${ROOT}src`, { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .flatMap((path) =>
      Deno.readTextFileSync(`${ROOT}src/${path}`).match(/(?<=["`])\$SKERRY\.[\w.]+(?=")/g) ?? []
    );
  assertPinned("public_subjects.txt", subjects);
});

Deno.test("The fleet has the pinned metrics, and lists a site with the pinned fields", async () => {
  const snapshot = { identity: { version: "1.0.0" }, uptimeMs: 1, stats: {}, drops: [] };
  const status = statusOf({ ...snapshot, laggingClients: 1, pace: { logs: [] } });
  const bytes = new TextEncoder().encode(JSON.stringify({ v: 1, ...status }));
  const sites = [readSite("shop", bytes, new Date(), true)];
  const metrics = await metricsIn(await fleetMetrics(sites, { askedAt: Date.now() }));
  assertPinned("public_fleet.txt", [...metrics, ...fieldsOf(sites, "/sites")]);
});

natsTest("A relay with every part shows the pinned names", async (t) => {
  await using hub = await startHub();
  await using dir = await tempDir();
  await hub.addStream({ name: "KV_prices", subjects: ["$KV.prices.>"] });
  await using relay = await skerryModule.startRelay({
    name: "shop",
    port: 0,
    dataDir: dir.path,
    logs: { data: { subjects: ["sensor.>"], forward: true } },
    mirrors: [{ bucket: "prices" }],
    uplink: { urls: [`nats-leaf://127.0.0.1:${hub.leafPort}`] },
    rollups: [{ subjects: ["sensor.>"], windows: ["10m"] }],
    auth: { user: "till", password: "secret" },
    mqtt: { port: 0 },
    monitor: { port: 0 },
    logging: { level: "off" },
  });
  const get = (path) => fetch(relay.monitorUrl + path);
  // Some appear only once there is a message in the log, or a round trip to the hub.
  const login = { name: "till", user: "till", password: "secret" };
  await using client = await skerryModule.connect(relay.url, login);
  client.subscribe("orders", () => {}, { queue: "tills", max: 5 });
  await client.append("sensor.a", "21.5");
  const consumer = JSON.stringify({ stream_name: "data", config: { durable_name: "c" } });
  await client.request("$JS.API.CONSUMER.CREATE.data.c", consumer);
  await until(() => relay.stats().mirrors.KV_prices.state === "current");

  await t.step("in its metrics, with their types and labels", async () => {
    assertPinned("public_metrics.txt", await metricsIn(await get("/metrics")));
  });

  // The stats are spread from internal counters, which the compiler lets have more fields.
  await t.step("in its stats, which have the fields of their types and no others", () => {
    const { logs, jetstream, mqtt, uplink, forward, mirrors, rollups, ...own } = relay.stats();
    const types = {
      RelayStats: own,
      LogStats: logs.data,
      MqttStats: mqtt,
      UplinkStats: uplink,
      ForwardedLogStats: forward.data,
      MirrorStats: mirrors.KV_prices,
      RollupStats: rollups,
      JetStreamStats: { ...jetstream, streams: 0 },
      StreamStats: { ...jetstream.streams.data, consumers: 0 },
      ConsumerStats: jetstream.streams.data.consumers.c,
    };
    const pinned = Deno.readTextFileSync(`${ROOT}tests/golden/public_exports.txt`).split(/\r?\n/);
    for (const [type, stats] of Object.entries(types)) {
      const inherited = type.endsWith("StreamStats") ? `${type}.` : "StreamLosses.";
      const declared = pinned.map((name) => name.replace("StreamLosses.", inherited))
        .filter((name) => name.startsWith(`${type}.`));
      assertEquals(fieldsOf(stats, type).sort(), declared.sort());
    }
  });

  await t.step("in its JSON endpoints", async () => {
    const names = [];
    for (const route of ["/varz", "/connz", "/subsz", "/leafz"]) {
      names.push(...fieldsOf(await (await get(`${route}?subs=1`)).json(), route));
    }
    names.push(...fieldsOf(await (await get("/jsz?consumers=1")).json(), "/jsz"));
    await (await skerryModule.connect(relay.url, login)).close();
    await until(() => relay.stats().connections === 1);
    names.push(...fieldsOf(await (await get("/connz?subs=detail&state=all")).json(), "/connz"));
    // What lies deeper under `skerry` is the stats again.
    assertPinned(
      "public_json.txt",
      names.filter((name) => !/^\/varz\.skerry\.|\.skerry\.\w+\./.test(name)),
    );
  });
});
