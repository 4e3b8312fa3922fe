import { Objm } from "@nats-io/obj";
import { CHECK_MS } from "../../../../src/services/uplink/mirror/transfer.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { assertRefused } from "../../jetstream/harness.ts";
import { assertCopied, inTurns, startScene, watch } from "./harness.ts";

const PRICES = [{ bucket: "prices" }];
const valueIn = async (bucket, key) => (await bucket.get(key))?.string();
const failureOf = (call) => call.then(() => "it worked", ({ message }) => message);

for (const domain of [undefined, "hub"]) {
  natsTest(
    `A bucket is read with no link and written through it (hub's domain: ${domain})`,
    async () => {
      await using scene = await startScene({ domain });
      const theirs = await scene.office.kvm.create("prices", { history: 3 });
      for (const price of ["1", "2", "3", "4"]) await theirs.put("tea", price);
      await theirs.put("jam", "5");
      await theirs.delete("jam");
      {
        // A log of everything must neither store a write nor answer it.
        await using site = await scene.start(PRICES, { logs: { all: { subjects: [">"] } } });
        await site.current();
        await assertCopied(site, scene.office, "KV_prices");
        const ours = await site.kvm.create("prices"), revision = await ours.put("oat", "6");
        assertEquals([revision, await valueIn(ours, "oat"), await valueIn(theirs, "oat")], [
          7,
          "6",
          "6",
        ]);
        await assertRefused(ours.update("oat", "7", 3), 10071);
        await ours.purge("tea");
        await assertCopied(site, scene.office, "KV_prices");
        await assertRefused(site.jsm.streams.delete("KV_prices"), 10003);
        await assertRefused(site.jsm.streams.purge("KV_prices"), 10110);
      }
      scene.proxy.outage();
      await using site = await scene.start(PRICES);
      const ours = await site.kvm.open("prices");
      using seen = await watch(ours);
      await until(() => seen.length === 3);
      assertEquals([...seen], ["jam DEL", "oat=6", "tea PURGE"]);
      assertMatch(
        await failureOf(ours.put("oat", "8")),
        /KV_prices is a mirror.*link to the hub is down/,
      );
      await theirs.put("oat", "9");
      scene.proxy.restore();
      await until(() => seen.at(-1) === "oat=9");
      assertEquals(site.mirror().copied, 1);
    },
  );
}

natsTest("Keys that the hub purged with no marker go, cheaply, and watchers are told", async () => {
  await using scene = await startScene();
  const { kvm, jsm } = scene.office, theirs = await kvm.create("prices");
  await inTurns(20_000, (i) => theirs.put(`k.${i}`, "1"));
  await using site = await scene.start(PRICES);
  await site.current();
  const ours = await site.kvm.open("prices");
  using seen = await watch(ours);
  await until(() => seen.length === 20_000);
  const gone = [0, 777, 12_345, 12_346, 19_999], before = site.relay.stats().uplink.receivedBytes;
  await site.without(async () => {
    for (const i of gone) await jsm.streams.purge("KV_prices", { filter: `$KV.prices.k.${i}` });
    // These keep the hub's count as it was, or replace a value that must not seem purged.
    for (const key of ["a", "b", "c", "d", "e", "k.5000"]) await theirs.put(key, "2");
  });
  await until(() => seen.length === 20_011);
  assertEquals(
    seen.filter((each) => each.endsWith("PURGE")).sort(),
    gone.map((i) => `k.${i} PURGE`).sort(),
  );
  assertEquals([await ours.get("k.777"), (await site.state("KV_prices")).messages], [null, 20_000]);
  assertEquals([site.mirror().removed, site.mirror().missed], [5, 0]);
  const bytes = site.relay.stats().uplink.receivedBytes - before;
  assert(bytes < 150_000, `${bytes} bytes, where a list of the keys would take 500,000`);
  await theirs.put("last", "3");
  await until(() => seen.at(-1) === "last=3");
  await site.without(() => jsm.streams.purge("KV_prices"));
  await until(() => seen.length === 20_012 + 20_001);
  assertEquals(await Array.fromAsync(await ours.keys()), []);
});

natsTest(
  "A key that expires at the hub goes soon after, but not by the site's own clock",
  async () => {
    await using scene = await startScene();
    const theirs = await scene.office.kvm.create("prices", { ttl: 1500 });
    await using site = await scene.start(PRICES);
    await site.current();
    using seen = await watch(await site.kvm.open("prices"));
    await theirs.put("offer", "1");
    await until(() => seen.length === 2);
    await theirs.put("lasting", "2");
    await until(() => seen.length === 3);
    await site.without(async () => {
      await scene.office.jsm.streams.update("KV_prices", { max_age: 0 });
      const { created } = await theirs.get("lasting");
      await until(() => Date.now() > created.getTime() + 1700);
    });
    assertEquals([...seen], ["offer=1", "offer PURGE", "lasting=2"]);
    await assertCopied(site, scene.office, "KV_prices");
  },
);

natsTest(
  "A full copy gives up what the hub has removed, and keeps the objects that it has",
  async () => {
    await using scene = await startScene();
    const theirs = await new Objm(scene.office.js).create("firmware");
    const image = (version) => new Uint8Array(1 << 20).fill(version);
    await theirs.putBlob({ name: "small" }, image(0).subarray(0, 10));
    await using site = await scene.start([{ objects: "firmware", maxBytes: "1.5MiB" }]);
    const ours = await new Objm(site.js).open("firmware");
    for (const version of [1, 2, 3]) {
      const { nuid } = await theirs.putBlob({ name: "image" }, image(version));
      await until(async () => (await ours.info("image"))?.nuid === nuid);
      assertEquals((await ours.getBlob("image")).at(-1), version);
    }
    await assertCopied(site, scene.office, "OBJ_firmware");
    await theirs.putBlob({ name: "another" }, image(4));
    await until(() => /no room/.test(site.mirror().problem));
    assertEquals((await ours.getBlob("image")).at(-1), 3);
  },
);

natsTest("A bucket that was made anew replaces the old copy only once it is whole", async () => {
  await using scene = await startScene();
  const { office, proxy } = scene, old = await office.kvm.create("prices");
  for (const key of ["kept", "gone", "kept", "gone"]) await old.put(key, "old");
  {
    await using site = await scene.start(PRICES);
    await site.current();
    await site.jsm.consumers.add("KV_prices", { durable_name: "d", ack_policy: "explicit" });
    proxy.outage();
    await old.destroy();
    const theirs = await office.kvm.create("prices");
    await theirs.put("kept", "new");
    await inTurns(400, (i) => theirs.put(`k.${i}`, "x".repeat(1000)));
    proxy.restore();
    proxy.limitRate(400_000);
    await until(() => site.mirror().copied > 50);
    assertEquals(await valueIn(await site.kvm.open("prices"), "kept"), "old");
  }
  proxy.outage();
  await using site = await scene.start(PRICES);
  using seen = await watch(await site.kvm.open("prices"));
  await until(() => seen.length === 2);
  proxy.restore();
  await until(() => seen.length === 404);
  assertEquals(seen.slice(0, 4), ["kept=old", "gone=old", "gone PURGE", "kept=new"]);
  await site.current();
  await assertCopied(site, office, "KV_prices");
  assert(site.mirror().copied <= 360, "the draft was not taken up where it was");
  assertEquals([site.mirror().replacements, (await site.pull("KV_prices", "d", 500)).length], [
    1,
    401,
  ]);
  assertEquals([...Deno.readDirSync(`${scene.dataDir}/streams`)].length, 1);
});

natsTest(
  "Other subjects in the options make a new copy, and none at all leave it readable",
  async () => {
    await using scene = await startScene();
    const theirs = await scene.office.kvm.create("prices");
    for (const key of ["eu.tea", "us.tea", "uk.tea", "eu.jam"]) await theirs.put(key, "1");
    const keysAt = async (site) =>
      await Array.fromAsync(await (await site.kvm.open("prices")).keys());
    for (
      const [lands, keys] of [[["eu"], ["eu.tea", "eu.jam"]], [["uk", "us"], ["us.tea", "uk.tea"]]]
    ) {
      const subjects = lands.map((land) => `$KV.prices.${land}.>`);
      await using site = await scene.start([{ bucket: "prices", subjects }]);
      await site.current();
      assertEquals(await keysAt(site), keys);
    }
    {
      await using site = await scene.start(undefined);
      assertEquals(await keysAt(site), ["us.tea", "uk.tea"]);
      await site.jsm.streams.delete("KV_prices");
      await site.kvm.create("prices");
    }
    assertMatch(
      await failureOf(scene.start(PRICES)),
      /the site has a stream or a log of that name/,
    );
  },
);

natsTest("A large object is resumed in its middle, and is read with no link", async () => {
  await using scene = await startScene();
  const { office, proxy } = scene, theirs = await new Objm(office.js).create("firmware");
  const image = new Uint8Array(4 << 20).map((_, i) => i * i >> 3);
  await theirs.putBlob({ name: "v2" }, image);
  await theirs.putBlob({ name: "v1" }, image.subarray(0, 10));
  proxy.cutAfter("down", 2 << 20);
  await using site = await scene.start([{ objects: "firmware" }]);
  await site.current();
  const { connects, receivedBytes } = site.relay.stats().uplink;
  assert(connects === 2 && receivedBytes < image.length + (160 << 10), `${receivedBytes} bytes`);
  const ours = await new Objm(site.js).open("firmware"), watcher = await ours.watch(), seen = [];
  (async () => {
    for await (const info of watcher) if (info?.deleted) seen.push(info.name);
  })();
  await site.without(async () => {
    assertEquals(await ours.getBlob("v2"), image);
    await office.jsm.streams.purge("OBJ_firmware", { filter: "$O.firmware.M.djE=" });
  });
  await until(() => seen.length > 0);
  watcher.stop();
  assertEquals([seen, await ours.info("v1")], [["v1"], null]);
  await assertRejects(() => ours.putBlob({ name: "v3" }, image.subarray(0, 10)));
  assertEquals(await theirs.info("v3"), null);
});

natsTest("With the link up all the time, a purged key goes at the next hourly check", async () => {
  const { setTimeout: real } = globalThis, checks = [];
  using _ = { [Symbol.dispose]: () => globalThis.setTimeout = real };
  globalThis.setTimeout = (due, ms, ...args) => {
    if (ms === CHECK_MS) checks.push(due);
    return real(due, ms, ...args);
  };
  await using scene = await startScene();
  const theirs = await scene.office.kvm.create("prices");
  for (const key of ["tea", "jam", "oat"]) await theirs.put(key, "1");
  await using site = await scene.start(PRICES);
  using seen = await watch(await site.kvm.open("prices"));
  await until(() => seen.length === 3 && checks.length === 1);
  await scene.office.jsm.streams.purge("KV_prices", { filter: "$KV.prices.jam" });
  checks[0]();
  await until(() => seen.at(-1) === "jam PURGE" && checks.length === 2);
  assert(CHECK_MS < 3_600_000 && site.relay.stats().uplink.connects === 1);
});

natsTest(
  "A purged key goes while other keys are rewritten all the time, and only that key",
  async () => {
    await using scene = await startScene();
    const { kvm, jsm } = scene.office, theirs = await kvm.create("prices");
    await inTurns(2000, (i) => theirs.put(`k.${i}`, "1"));
    await using site = await scene.start(PRICES);
    using seen = await watch(await site.kvm.open("prices"));
    await until(() => seen.length === 2000);
    scene.proxy.outage();
    await jsm.streams.purge("KV_prices", { filter: "$KV.prices.k.1500" });
    scene.proxy.restore();
    for (let i = 0; !seen.includes("k.1500 PURGE"); i++) {
      assert(i < 50_000, "the key never went");
      await theirs.put(i % 5 === 0 ? `new.${i}` : `k.${7 * i % 1000}`, "2");
    }
    await until(async () =>
      (await site.state("KV_prices")).last_seq === (await scene.office.state("KV_prices")).last_seq
    );
    assertEquals(seen.filter((each) => each.endsWith("PURGE")), ["k.1500 PURGE"]);
    await assertCopied(site, scene.office, "KV_prices");
  },
);

for (const way of ["a rollup", "a purge that keeps one"]) {
  natsTest(`A copy that is behind loses nothing to ${way} at the hub`, async () => {
    await using scene = await startScene();
    const { office, proxy } = scene, theirs = await office.kvm.create("prices", { history: 5 });
    await inTurns(300, (i) => theirs.put(`k.${i % 299}`, "x".repeat(500)));
    proxy.limitRate(400_000);
    await using site = await scene.start(PRICES);
    await until(() => site.mirror().copied > 0);
    if (way === "a rollup") await theirs.purge("k.0");
    else await office.jsm.streams.purge("KV_prices", { filter: "$KV.prices.k.0", keep: 1 });
    proxy.restore();
    await until(() => site.mirror().lastSequence >= 300);
    await site.without(() => {});
    await assertCopied(site, office, "KV_prices");
    if (way === "a rollup") assertEquals(site.mirror().replacements, 0);
  });
}
