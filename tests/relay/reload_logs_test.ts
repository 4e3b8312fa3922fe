import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { startRelay } from "../../mod.ts";
import { POSIX, site as configFile } from "../cli/config_site.ts";
import { startHub } from "../services/uplink/forward/hub.ts";
import { leafUrl } from "../services/uplink/link/hub.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { freePort, serve, tempDir } from "../support/processes.ts";
import { times } from "../support/test_relay.ts";
import { until } from "../support/wait.ts";

const A = { subjects: ["a.>"] }, B = { subjects: ["b.>"] }, KIB = "x".repeat(1024);
const offline = () => ({ name: "shop", uplink: { urls: [leafUrl(freePort())] } });

/** A relay with a data folder and a client. `change` reloads its first options with others over them. */
async function start(options = {}) {
  const stack = new AsyncDisposableStack(), { path } = stack.use(await tempDir()), lines = [];
  const logging = { write: (line) => lines.push(line) };
  const first = { port: 0, dataDir: path, logging, ...options };
  const relay = stack.use(await startRelay(first)), client = await relay.connect();
  return {
    relay,
    client,
    path,
    first,
    change: (others) => relay.reload({ ...first, ...others }),
    log: (name) => relay.stats().logs?.[name],
    waiting: () => /need a restart options="(.*)"/.exec(lines.splice(0).join("\n"))?.[1],
    fill: (subject, count) => Promise.all(times(count, () => client.append(subject, KIB))),
    async stock() {
      const nc = await connect({ servers: relay.url });
      return stack.adopt(nc, () => nc.close());
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

Deno.test("A reload adds a relay's first log, and then another, and a restart finds both", async () => {
  await using site = await start();
  const { client } = site;
  // This leaves a route in the cache that has no log.
  await assertRejects(() => client.append("a.1", "early"));
  await site.change({ logs: { a: A } });
  await client.append("a.1", "one");
  const logs = { a: A, all: { subjects: ["*.1"] } };
  await site.change({ logs });
  await client.append("a.1", "two");
  assertEquals(site.waiting(), undefined);
  await assertRejects(() => startRelay({ ...site.first, logs }), Error, "in use by another relay");

  await site.relay.close();
  await using again = await startRelay({ ...site.first, logs }), reader = await again.connect();
  const texts = (name) => Array.fromAsync(reader.log(name).replay(), (each) => each.text());
  assertEquals([await texts("a"), await texts("all")], [["one", "two"], ["two"]]);
});

natsTest(
  "A forwarded log that is added amid traffic gets each message to the hub once",
  async () => {
    await using hub = await startHub();
    await hub.addStream();
    await using site = await start({ name: "shop", uplink: { urls: [leafUrl(hub.leafPort)] } });
    await until(async () => (site.client.publish("clock", ""), await hub.count() > 0));
    let sent = 0, isDone = false;
    const send = () => (site.client.publish("sensor.t", `${sent++}`), site.client.flush());
    await send();
    const logs = { up: { subjects: ["sensor.>"], forward: true } };
    const reloaded = site.change({ logs }).finally(() => isDone = true);
    while (!isDone && sent < 5000) await send();
    await reloaded;
    await send();
    await until(async () => (await hub.texts()).length >= sent);
    await until(() => site.relay.stats().forward.up.backlogMessages === 0);
    assert(site.log("up").appended > 0 && site.log("up").appended < sent);
    assertEquals(await hub.texts(), times(sent, String));
    assertEquals((await site.client.request("$SKERRY.ADMIN.ASIDE.LIST", "{}")).json().messages, []);
  },
);

Deno.test("With JetStream, an added log is a stream, feeds those that name it, and shows new limits", async () => {
  await using site = await start({ jetstream: true });
  const nc = await site.stock(), jsm = await jetstreamManager(nc);
  const direct = () => nc.request("$JS.API.DIRECT.GET.b.b.1");
  await jsm.streams.add({ name: "COPY", sources: [{ name: "a" }] });
  await assertRejects(direct, Error, "no responders");
  await site.change({ logs: { a: A, b: B } });
  assertEquals((await jetstream(nc).publish("a.1", "x")).stream, "a");
  await until(async () => (await jsm.streams.info("COPY")).state.messages === 1);
  await site.client.append("b.1", "y");
  assertEquals((await direct()).string(), "y");
  assertEquals((await jsm.streams.names().next()).sort(), ["COPY", "a", "b"]);

  await site.change({ logs: { a: { ...A, maxBytes: 8192 }, b: B } });
  assertEquals((await jsm.streams.info("a")).config.max_bytes, 8192);
  const taken = () => site.change({ logs: { a: A, b: B, COPY: { subjects: ["c"] } } });
  await assertRejects(taken, Error, "logs.COPY: a stream has that name");
  assertEquals((await jsm.streams.info("a")).config.max_bytes, 8192);
});

Deno.test("A lowered limit takes what the hub is owed only if whenFull or maxAge says so", async () => {
  const log = { ...A, forward: true, segmentBytes: 4096 }, small = { ...log, maxBytes: 16_384 };
  await using site = await start({ ...offline(), logs: { a: log } });
  const state = () => {
    const { backlogMessages, dropped } = site.relay.stats().forward.a;
    return [backlogMessages, dropped];
  };
  for (let i = 0; i < 20; i++) await site.fill("a.1", 2);
  await site.change({ logs: { a: small } });
  await assertRejects(() => site.fill("a.1", 1), Error, "is full");
  // Without `forward` its default would be to drop, but it is still forwarded.
  await site.change({ logs: { a: { ...small, forward: false } } });
  assertEquals([site.waiting(), state()], ["logs.a", [40, 0]]);

  await site.change({ logs: { a: { ...small, whenFull: "drop" } } });
  const [left, dropped] = state();
  assert(left > 0 && left < 16 && left + dropped === 40, `${state()}`);
  await site.change({ logs: { a: { ...log, maxAge: 1 } } });
  await until(() => `${state()}` === "0,40");
  assertEquals([site.log("a").dropped, site.waiting()], [40, undefined]);
});

Deno.test("A full log takes messages again once its limit is raised, and the monitor says so", async () => {
  const logs = (maxBytes) => ({ a: { ...A, maxBytes, whenFull: "refuse" } });
  await using site = await start({ monitor: { port: 0 } });
  const state = async () =>
    (await (await fetch(`${site.relay.monitorUrl}/overview?view=overview`)).json())
      .tables[0].rows[0].cells[1];
  await site.change({ logs: logs(4096) });
  await site.fill("a.1", 3);
  await assertRejects(() => site.fill("a.1", 1), Error, "is full");
  assertEquals(await state(), "Full");
  await site.change({ logs: logs("1MiB") });
  await site.fill("a.1", 10);
  assertEquals(await state(), "ok");
});

Deno.test("A reload that cannot open one log leaves all as it was", async () => {
  const base = offline();
  for (const logs of [undefined, { a: A }]) {
    await using site = await start({ ...base, logs });
    await Deno.mkdir(`${site.path}/logs/bad/state.tmp`, { recursive: true });
    await Deno.writeTextFile(`${site.path}/logs/bad/state.tmp/in-the-way`, "");
    const next = { a: { ...A, maxBytes: 4096 }, b: { ...B, forward: true }, bad: A };
    const before = Object.keys(site.relay.stats());
    await assertRejects(() => site.change({ logs: next, auth: { token: "t" } }), Error, "Cannot");
    assertEquals(Object.keys(site.relay.stats()), before);
    const folders = await Array.fromAsync(Deno.readDir(`${site.path}/logs`), ({ name }) => name);
    assertEquals(folders.sort(), [...Object.keys(logs ?? {}), "bad"]);
    await site.stock();
    if (logs) await site.fill("a.1", 20);
    assertEquals(site.log("a")?.messages, logs && 20);

    await Deno.remove(`${site.path}/logs/bad`, { recursive: true });
    await site.change({ logs: next });
    assertEquals((await site.client.append("b.1", "x")).offset, 1);
  }
});

Deno.test("What a reload cannot do to the logs is named, and left as it was", async () => {
  const a = { ...A, forward: true }, base = offline();
  await using site = await start({ ...base, logs: { a } });
  const cases = [
    [{ logs: {} }, "logs.a"],
    [{ logs: { a: { ...a, subjects: ["c"] } } }, "logs.a"],
    [{ logs: { renamed: a } }, "logs.a, logs.renamed"],
    [{ logs: { a, b: B }, dataDir: `${site.path}/other` }, "dataDir, logs.b"],
    [{ logs: { a, b: { ...B, forward: true } }, name: "other" }, "name, logs.b"],
  ];
  for (const [options, named] of cases) {
    await site.change(options);
    assertEquals([site.waiting(), Object.keys(site.relay.stats().logs)], [named, ["a"]]);
    await site.fill("a.1", 1);
  }
  await using budgeted = await start({ logs: { a: A }, limits: { memory: "64GiB" } });
  await budgeted.change({ logs: { a: { ...A, maxAge: "1h" }, b: B } });
  assertEquals(budgeted.waiting(), "limits, logs.b");
});

Deno.test("A relay that closes during a reload leaves no log open", async () => {
  for (let turns = 0; turns < 8; turns++) {
    await using site = await start();
    const reloaded = site.change({ logs: { a: A } }).catch(({ code }) =>
      assertEquals(code, "closed")
    );
    for (let i = 0; i < turns; i++) await Deno.stat(site.path);
    await site.relay.close();
    await using _next = await startRelay({ ...site.first, logs: { a: A } });
    await reloaded;
  }
});

Deno.test("SIGHUP adds a log", POSIX, async () => {
  await using dir = await tempDir(), config = await configFile({ dataDir: dir.path });
  await using relay = await serve(["-a", "127.0.0.1", "-c", config.file]);
  await config.save({ dataDir: dir.path, logs: { a: A } });
  relay.child.kill("SIGHUP");
  await relay.logged(/Added a log log="a"[^]*Reloaded/);
  const nc = await connect({ servers: relay.url });
  assertMatch((await nc.request("a.1", "x").finally(() => nc.close())).string(), /"seq":1/);
});

Deno.test("Limits that are meant for another data folder drop nothing from this one", async () => {
  await using site = await start({ logs: { a: { ...A, segmentBytes: "2KiB" } } });
  for (let i = 0; i < 20; i++) await site.fill("a.1", 1);
  await site.change({ dataDir: `${site.path}/other`, logs: { a: { ...A, maxBytes: "8KiB" } } });
  assertEquals([site.log("a").messages, site.waiting()], [20, "dataDir, logs.a"]);
});

Deno.test("HTTP reads a first log that a reload has added", async () => {
  await using dir = await tempDir();
  const options = { port: 0, dataDir: dir.path, logging: { level: "off" } };
  await using relay = await startRelay(options);
  const call = (path, init?) => relay.fetch(new Request(`http://127.0.0.1/v1/${path}`, init));
  await (await call("last/a")).body.cancel();
  await relay.reload({ ...options, logs: { first: { subjects: ["a"] } } });
  await (await call("pub/a", { method: "POST", body: "1" })).body.cancel();
  assertEquals((await (await call("last/a")).json()).map(({ subject }) => subject), ["a"]);
});
