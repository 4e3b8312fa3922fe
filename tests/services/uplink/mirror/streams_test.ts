import { cpSync } from "node:fs";
import { startRelay } from "../../../../mod.ts";
import { assert, assertEquals, assertMatch } from "../../../support/assert.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { ROOT, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { assertRefused, headersOf, startSite } from "../../jetstream/harness.ts";
import { assertCopied, inTurns, listen, startScene } from "./harness.ts";

const CMD = { name: "CMD", subjects: ["cmd.>"] }, PUBLISHED = [{ stream: "CMD", publish: true }];

natsTest("Commands are published once and in order, from the first contact on", async () => {
  await using scene = await startScene();
  const { office } = scene, send = (text) => office.js.publish("cmd.open", text);
  await office.jsm.streams.add(CMD);
  await send("last year's");
  {
    await using site = await scene.start(PUBLISHED);
    const heard = await listen(site, "cmd.>"), all = await listen(site, ">");
    await site.current();
    await send("live");
    await until(() => heard.length > 0);
    await site.without(async () => {
      for (const text of ["1", "2", "3"]) await send(text);
    });
    await office.js.publish("cmd.last", "", {
      headers: headersOf({ Why: "test" }),
      expect: { lastSequence: 5 },
    });
    await until(() => heard.at(-1) === "cmd.last ");
    assertEquals(heard, ["cmd.open live", "cmd.open 1", "cmd.open 2", "cmd.open 3", "cmd.last "]);
    assertEquals(all.filter((each) => each.startsWith("cmd.")), heard);
    await assertCopied(site, office, "CMD");
    assertEquals(await site.jsm.streams.find("cmd.open"), "CMD");
  }
  // It is more than a first pull asks for, so copying must go on while publishing waits.
  const waiting = Array.from({ length: 200 }, (_, i) => `while it was off, ${i}`);
  for (const text of waiting) await send(text);
  // The command waits for its subscriber, who comes after the link does.
  await using site = await scene.start(PUBLISHED);
  await until(() => site.mirror().copied === waiting.length);
  const heard = await listen(site, "cmd.>");
  await site.current();
  await until(() => heard.length >= waiting.length, "the commands", 5000);
  assertEquals(heard, waiting.map((text) => `cmd.open ${text}`));
  assertEquals((await office.state("CMD")).messages, 206);
});

natsTest("A site publishes its own commands without the prefix, and sends none back", async () => {
  await using scene = await startScene();
  const { office } = scene;
  await office.jsm.streams.add({ name: "CMD", subjects: ["site.*.cmd.>"] });
  await using site = await scene.start(PUBLISHED, {
    uplink: { prefix: "site.shop", deny: { in: ["cmd.wipe"] } },
    logs: { all: { subjects: ["cmd.>"], forward: true } },
  });
  await site.jsm.streams.add({
    name: "JOBS",
    sources: [{ name: "CMD", filter_subject: "*.shop.*.open" }],
  });
  const heard = await listen(site, "cmd.>");
  await site.current();
  for (const subject of ["site.other.cmd.open", "site.shop.cmd.wipe", "site.shop.cmd.open"]) {
    await office.js.publish(subject, "x");
  }
  await until(() => site.relay.stats().forward.all.confirmedOffset === 1);
  // Its own comes back down by the mirror, and has been heard here already.
  await site.js.publish("cmd.own", "y");
  await until(() => site.mirror().withheld === 3);
  assertEquals(heard, ["cmd.open x", "cmd.own y"]);
  assertEquals([(await office.state("CMD")).messages, (await site.state("JOBS")).messages], [4, 1]);
});

natsTest(
  "A stream that does not exist is waited for, and one made anew is published on",
  async () => {
    await using scene = await startScene();
    const { office } = scene;
    await using site = await scene.start([{ ...PUBLISHED[0], subjects: ["cmd.>"] }], {
      monitor: { port: 0 },
    });
    const heard = await listen(site, "cmd.>"),
      get = (path) => fetch(`${site.relay.monitorUrl}${path}`);
    await until(() => site.mirror().state === "waiting");
    assertMatch(site.log.join("\n"), /mirror is waiting.*no stream named CMD/);
    assertMatch(await (await get("/healthz")).text(), /no stream named CMD/);
    assertMatch(await (await get("/metrics")).text(), /^skerry_mirror_waiting{stream="CMD"} 1$/m);
    assertMatch(
      (await site.jsm.streams.info("CMD")).mirror.error.description,
      /no stream named CMD/,
    );
    for (const life of ["first", "second"]) {
      await office.jsm.streams.add(CMD);
      for (const n of [1, 2]) await office.js.publish("cmd.x", `${life} ${n}`);
      await until(() => heard.at(-1) === `cmd.x ${life} 2`, "the commands", 10_000);
      await assertCopied(site, office, "CMD");
      await office.jsm.streams.delete("CMD");
      await until(() => site.mirror().state === "waiting");
      assertEquals((await site.state("CMD")).messages, 2);
    }
    assertEquals(heard.map((each) => each.slice(6)), [
      "first 1",
      "first 2",
      "second 1",
      "second 2",
    ]);
    await office.jsm.streams.add({ ...CMD, retention: "interest" });
    await until(() => /interest retention/.test(site.mirror().problem));
  },
);

for (const subjects of [undefined, ["cmd.a"]]) {
  natsTest(
    `A gap is counted, and the copy follows the hub's limits (subjects: ${subjects})`,
    async () => {
      await using scene = await startScene();
      const { office } = scene,
        send = (count) => inTurns(count, (i) => office.js.publish("cmd.a", `${i}`));
      await office.jsm.streams.add({ ...CMD, max_msgs: 10 });
      await send(30);
      await using site = await scene.start([{ stream: "CMD", subjects }]);
      await site.current();
      assertEquals(site.mirror().missed, 0);
      await site.without(() => send(25));
      await site.without(() => send(3));
      await assertCopied(site, office, "CMD");
      assertEquals([site.mirror().missed, site.mirror().copied], [15, 23]);
      assertMatch(site.log.join("\n"), /mirror has a gap/);
    },
  );
}

natsTest(
  "Several subjects keep the hub's order, others do not cross, and limits hold",
  async () => {
    await using scene = await startScene();
    const { office } = scene, subjects = ["cmd.a.*", "cmd.b", "cmd.quiet"];
    await office.jsm.streams.add(CMD);
    const send = (count) =>
      inTurns(count, (i) => {
        const subject = [`cmd.a.${i % 7}`, "cmd.b", "cmd.other"][i % 11 % 3];
        return office.js.publish(subject, subject === "cmd.other" ? "x".repeat(5000) : `${i}`);
      });
    await send(900);
    {
      await using site = await scene.start([{ stream: "CMD", subjects }]);
      await site.current();
      await send(100);
      await office.js.publish("cmd.quiet", "x");
      await assertCopied(site, office, "CMD", (subject) => subject !== "cmd.other");
      await site.without(() => office.jsm.streams.purge("CMD", { filter: "cmd.a.3" }));
      await assertCopied(site, office, "CMD", (subject) => subject !== "cmd.other");
      assert(site.relay.stats().uplink.receivedBytes < 400_000);
      assertEquals(site.mirror().missed, 0);
      await until(
        async () => (await office.state("CMD")).consumer_count <= 6,
        "consumers to be deleted",
      );
    }
    await until(
      async () => (await office.state("CMD")).consumer_count <= 3,
      "consumers to be deleted",
    );
    await using site = await scene.start([{ stream: "CMD", subjects, maxBytes: 4096 }]);
    await site.current();
    const { bytes, last_seq } = await site.state("CMD");
    assert(bytes <= 4096 && bytes > 4000 && last_seq === 1001 && site.mirror().copied === 0);
  },
);

natsTest("A copy on a slow link leaves room for live traffic, and resumes at once", async () => {
  await using scene = await startScene();
  const { office, proxy } = scene;
  await office.jsm.streams.add(CMD);
  await inTurns(2000, () => office.js.publish("cmd.a", "x".repeat(500)));
  office.nc.subscribe("time", { callback: (_, request) => request.respond("now") });
  proxy.limitRate(256_000);
  await using site = await scene.start([{ stream: "CMD" }]);
  await until(() => site.mirror().copied > 60);
  // At 50 messages a second, this counts how long an answer waits behind the copy.
  for (let i = 0; i < 5; i++) {
    const before = site.mirror().copied;
    await site.nc.request("time", "", { timeout: 20_000 });
    assert(site.mirror().copied - before < 60, `${site.mirror().copied - before} came first`);
  }
  await site.without(() => {});
  assertEquals([site.mirror().copied, (await site.state("CMD")).messages], [2000, 2000]);
});

natsTest(
  "A client's mirror and sources with an external prefix are copied from the hub",
  async () => {
    await using scene = await startScene({ domain: "hub" });
    const { office } = scene, external = { api: "$JS.hub.API" };
    await office.jsm.streams.add(CMD);
    await (await office.kvm.create("prices")).put("tea", "1");
    for (const subject of ["cmd.a", "cmd.b", "cmd.a"]) await office.js.publish(subject, "before");
    {
      await using site = await scene.start(undefined);
      await site.jsm.streams.add({
        name: "CMD",
        mirror: { name: "CMD", external, opt_start_seq: 2 },
      });
      const sources = [{
        name: "CMD",
        domain: "hub",
        subject_transforms: [{ src: "cmd.a", dest: "got.a" }],
      }];
      await site.jsm.streams.add({ name: "ALL", subjects: ["own"], sources });
      const ours = await site.kvm.create("local", { mirror: { name: "prices", domain: "hub" } });
      await site.current();
      await site.js.publish("own", "x");
      await ours.put("jam", "2");
      await until(async () => (await ours.get("jam"))?.string() === "2");
      await site.jsm.streams.delete("KV_local");
      assertEquals(Object.keys(site.relay.stats().mirrors), ["CMD", "ALL/CMD"]);
    }
    await office.jsm.streams.purge("CMD");
    await office.js.publish("cmd.a", "after");
    await using site = await scene.start(undefined);
    await site.current();
    assertEquals(await site.contents("CMD"), [[2, "cmd.b", "before"], [3, "cmd.a", "before"], [
      4,
      "cmd.a",
      "after",
    ]]);
    assertEquals((await site.contents("ALL")).map(([, ...rest]) => rest.join(" ")), [
      "got.a before",
      "got.a before",
      "own x",
      "got.a after",
    ]);
    const { lag, error, external: shown } = (await site.jsm.streams.info("CMD")).mirror;
    assertEquals([lag, error, shown], [0, undefined, external]);
  },
);

Deno.test("An external origin needs an uplink, and wrong mirrors are refused by their cause", async () => {
  await using site = await startSite();
  await assertRefused(
    site.jsm.streams.add({ name: "M", mirror: { name: "S", domain: "hub" } }),
    10052,
  );
  const uplink = { urls: ["nats-leaf://127.0.0.1:1"] }, jetstream = { inMemory: true };
  const cases = [
    [{ mirrors: [{ bucket: "a" }], uplink: undefined }, /uplink: mirrors need a hub/],
    [{ mirrors: [{ bucket: "a" }], jetstream: undefined }, /dataDir/],
    [{ mirrors: [{ bucket: "a" }], jetstream: false }, /jetstream: mirrors are kept in it/],
    [{ mirrors: [{ bucket: "a", stream: "b" }] }, /mirrors.0: give one of/],
    [{ mirrors: [{ bucket: "a" }, { stream: "KV_a" }] }, /the same stream/],
    [{ mirrors: [{ bucket: "a", publish: true }] }, /only a stream can be published/],
    [{ mirrors: [{ bucket: "a", subjects: ["eu.>"] }] }, /as the hub does/],
    [{ mirrors: [{ stream: "a", subjects: ["a.*", "a.b"] }] }, /overlap/],
    [{ mirrors: [{ stream: "a.b" }] }, /mirrors.0.stream/],
  ];
  for (const [options, cause] of cases) {
    const started = startRelay({ port: 0, uplink, jetstream, ...options });
    assertMatch(
      await started.then((relay) => relay.close().then(() => ""), ({ message }) => message),
      cause,
    );
  }
});

Deno.test("A mirror that was stored at version 1 opens, and publishes what it still owed", async () => {
  await using dir = await tempDir();
  cpSync(`${ROOT}tests/golden/mirror_v1`, `${dir.path}/streams/CMD-0123456789ab`, {
    recursive: true,
  });
  await using nowhere = new FaultProxy(0);
  nowhere.outage();
  await using site = await startSite({
    dataDir: dir.path,
    uplink: { urls: [`nats-leaf://127.0.0.1:${nowhere.port}`] },
    mirrors: [{ stream: "CMD", subjects: ["cmd.a"], publish: true }],
  });
  const heard = await listen(site, "cmd.>");
  await until(() => heard.length > 0);
  assertEquals([heard, await site.contents("CMD")], [
    ["cmd.a waiting"],
    [[1, "cmd.a", "old"], [3, "cmd.a", "published"], [4, "cmd.a", "waiting"]],
  ]);
});

natsTest(
  "Wider subjects and limits bring more of the past, which no consumer gets again",
  async () => {
    await using scene = await startScene();
    const { js, jsm } = scene.office,
      text = "x".repeat(1000),
      mirror = { stream: "CMD", subjects: ["cmd.a"] };
    await jsm.streams.add(CMD);
    for (let i = 0; i < 10; i++) await js.publish(i % 5 ? "cmd.a" : "cmd.b", text);
    {
      await using site = await scene.start([{ ...mirror, maxBytes: 4096 }]);
      await site.current();
      await site.jsm.consumers.add("CMD", {
        durable_name: "c",
        ack_policy: "explicit",
        deliver_policy: "new",
      });
      for (const command of ["done", "begun"]) await js.publish("cmd.a", command);
      await until(() => site.mirror().lastSequence === 12);
      await (await site.pull("CMD", "c"))[0].respond("+ACK");
      await site.nc.flush();
    }
    for (const subjects of [["cmd.a"], ["cmd.*"]]) {
      await using site = await scene.start([{ ...mirror, subjects }]);
      await site.current();
      await assertCopied(
        site,
        scene.office,
        "CMD",
        (subject) => subjects[0] === "cmd.*" || subject === "cmd.a",
      );
      const { num_pending, num_ack_pending, ack_floor } = await site.jsm.consumers.info("CMD", "c");
      assertEquals([num_pending, num_ack_pending, ack_floor.stream_seq], [0, 1, 11]);
    }
  },
);

natsTest("A purge at a hub with a limit on number takes nothing else from the copy", async () => {
  await using scene = await startScene();
  const { js, jsm } = scene.office, send = (subject) => inTurns(5, () => js.publish(subject, "x"));
  await jsm.streams.add({ ...CMD, max_msgs: 10 });
  for (const subject of ["cmd.a", "cmd.b"]) await send(subject);
  await using site = await scene.start([{ stream: "CMD" }]);
  await site.current();
  await site.without(() => jsm.streams.purge("CMD", { filter: "cmd.b" }).then(() => send("cmd.c")));
  await assertCopied(site, scene.office, "CMD");
});

natsTest(
  "Live messages that the stream does not store pass a mirror with a wide filter",
  async () => {
    await using scene = await startScene();
    const { jsm, nc } = scene.office;
    await jsm.streams.add({ name: "CMD", subjects: ["shop.cmd.>"] });
    await using site = await scene.start([{ ...PUBLISHED[0], subjects: ["shop.>"] }]);
    const heard = await listen(site, "shop.>");
    await site.current();
    await until(() => nc.publish("shop.chat", "hello") ?? heard.length > 0);
    await scene.office.js.publish("shop.cmd.open", "now");
    await until(() => site.mirror().published === 1);
    await site.nc.flush();
    assertEquals(heard.filter((each) => each !== "shop.chat hello"), ["shop.cmd.open now"]);
  },
);
