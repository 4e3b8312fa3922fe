import { connect as connectStock } from "@nats-io/transport-node";
import { connect, startRelay } from "../../../mod.ts";
import { assert, assertEquals, assertMatch, assertThrows } from "../../support/assert.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { until } from "../../support/wait.ts";
import {
  assertFails,
  offsetsOf,
  pack,
  pairsOf,
  range,
  readings,
  startSite,
  withFalseCount,
} from "./helpers.ts";

/** Offset 1 is plain, 2 to 21 are one envelope, and 22 and 23 are plain. */
async function fill({ client }) {
  await client.append("e.first", "1", { headers: { Unit: "K" } });
  await client.append("$SKERRY.BATCH", pack(readings(20)));
  await client.append("e.last", "22");
  await client.append("e.last", "23");
  return [["e.first", "1"], ...readings(20), ["e.last", "22"], ["e.last", "23"]];
}

Deno.test("Replay starts at any offset, also in the middle of an envelope", async () => {
  await using site = await startSite();
  assertEquals(await site.read(), []);
  const messages = await fill(site);
  for (let from = 1; from <= 25; from++) {
    const records = await site.read({ from });
    assertEquals(pairsOf(records), messages.slice(from - 1), `from ${from}`);
    assertEquals(offsetsOf(records), range(1, 23).slice(from - 1));
  }
  assertEquals((await site.read({ from: 21 })).map(({ codec }) => codec), [
    "zstd",
    undefined,
    undefined,
  ]);
  assertEquals(await site.read({ from: "end" }), []);
  const { firstOffset, nextOffset } = await site.client.log("events").info();
  assertEquals([firstOffset, nextOffset], [1, 24]);
});

Deno.test("Replay starts at a time of arrival", async () => {
  await using site = await startSite();
  await site.client.append("e.a", "early");
  const [{ time }] = await site.read();
  await until(() => Date.now() > time);
  await site.client.append("e.a", "late");
  const from = async (time) => offsetsOf(await site.read({ from: new Date(time) }));
  assertEquals([await from(0), await from(time), await from(time + 1)], [[1, 2], [1, 2], [2]]);
  assertEquals(await from(Date.now() + 60_000), []);
});

Deno.test("Replay spans many replies, and carries messages of the largest size", async () => {
  await using site = await startSite(undefined, { limits: { maxPayload: 4096 } });
  const sizes = range(1, 300).map((i) => i % 50 === 0 ? 4096 : i);
  await Promise.all(sizes.map((size) => site.client.append("e.a", new Uint8Array(size))));
  const records = await site.read({ decode: (bytes) => bytes.length });
  assertEquals(records.map((record) => record.data), sizes);
  assert(site.stats().fetches > 10);
});

Deno.test("Following passes into live data with no gap or repeat, also across a restart", async () => {
  await using site = await startSite();
  await using reader = await connect(site.relay.url, { reconnectDelayMs: 5 });
  const seen = [], stop = new AbortController();
  await fill(site);
  const following = (async () => {
    const options = { from: 5, follow: true, signal: stop.signal };
    for await (const record of reader.log("events").replay(options)) seen.push(record.offset);
  })();
  for (let round = 0; round < 10; round++) await fill(site);
  await until(() => seen.length > 0);
  await site.restart();
  await fill(site);
  await until(() => seen.at(-1) === 12 * 23);
  stop.abort();
  await following;
  assertEquals(seen, range(5, 12 * 23));
});

Deno.test("Following from the end yields only what is new, and ends when its client does", async () => {
  await using site = await startSite();
  await fill(site);
  await using reader = await connect(site.relay.url);
  const records = reader.log("events").replay({ from: "end", follow: true });
  const first = records.next();
  await until(() => site.stats().fetches > 0);
  await site.client.append("e.a", "new");
  assertEquals((await first).value.offset, 24);
  const ended = assertFails(() => records.next(), "closed");
  await reader.flush();
  await reader.drain();
  await ended;
});

Deno.test("A follower is told when its log has been deleted and made anew", async () => {
  await using site = await startSite();
  await using reader = await connect(site.relay.url, { reconnectDelayMs: 5 });
  await site.client.append("e.a", "old");
  const records = reader.log("events").replay({ follow: true });
  await records.next();
  await site.restart(() => Deno.remove(`${site.path}/logs`, { recursive: true }));
  await fill(site);
  await assertFails(() => records.next(), "offset_expired", "replaced");
});

Deno.test("An expired offset is an error that names the oldest one", async () => {
  await using site = await startSite({ events: { subjects: ["e.>"], maxBytes: "8KiB" } });
  for (let i = 0; i < 30; i++) await site.client.append("e.a", new Uint8Array(1000));
  await until(() => site.stats().bytes <= 8192);
  const { firstOffset, dropped } = site.stats();
  assert(firstOffset > 1);
  assertEquals(dropped, firstOffset - 1);
  await assertFails(() => site.read({ from: 1 }), "offset_expired", `${firstOffset}`);
  assertEquals(offsetsOf(await site.read()), range(firstOffset, 30));
  assertEquals(offsetsOf(await site.read({ from: new Date(0) })), range(firstOffset, 30));
});

Deno.test("A wrong log name or start is a clear error", async () => {
  await using site = await startSite();
  await assertFails(() => site.read({}, "missing"), "no_such_log", '"missing"');
  assertEquals(assertThrows(() => site.client.log("a.b\r\n")).code, "no_such_log");
  for (const from of [0, 1.5, "first", new Date(NaN)]) {
    await assertFails(() => site.read({ from }), "invalid_options", "Option from");
  }
  await using bare = await startRelay({ port: 0 });
  await using client = await bare.connect();
  await assertFails(() => client.log("events").info(), "no_such_log", "no logs");
});

Deno.test("A decoder that throws, or keeps borrowed bytes, fails its message alone", async () => {
  await using site = await startSite();
  await fill(site);
  const errors = [], onError = (error) => errors.push(error.code);
  const decode = (bytes) => {
    const value = JSON.parse(new TextDecoder().decode(bytes));
    if (value === 22) throw new Error("no");
    return value.reading === 3 ? bytes.subarray(1) : value;
  };
  const expected = range(1, 23).filter((offset) => offset !== 5 && offset !== 22);
  assertEquals(offsetsOf(await site.read({ decode, onError })), expected);
  assertEquals(errors, ["borrowed_bytes", "decode_failed"]);
  await assertFails(() => site.read({ decode, from: 6 }), "decode_failed", "offset 22");
});

Deno.test("A stored batch with a false count is an error that a reader can get past", async () => {
  await using site = await startSite();
  await site.client.append("$SKERRY.BATCH", withFalseCount(pack(readings(10)), 12));
  await site.client.append("e.a", "after");
  await assertFails(() => site.read(), "bad_batch", "offsets 1 to 12");
  assertEquals(offsetsOf(await site.read({ onError() {} })), [13]);
});

Deno.test("Damage on disk is reported with its offsets, and the rest is replayed", async () => {
  await using site = await startSite();
  for (const text of ["one", "the second", "three"]) await site.client.append("e.a", text);
  await site.restart(async () => {
    const folder = `${site.path}/logs/events`;
    for await (const { name } of Deno.readDir(folder)) {
      const bytes = await Deno.readFile(`${folder}/${name}`);
      const at = new TextDecoder("latin1").decode(bytes).indexOf("the second");
      if (at >= 0) await Deno.writeFile(`${folder}/${name}`, bytes.fill(0, at, at + 1));
    }
  });
  await assertFails(() => site.read(), "storage_failed", "offset 2");
  assertEquals(offsetsOf(await site.read({ onError() {} })), [1, 3]);
});

Deno.test("publishBatch mirrors a log to another relay, byte for byte", async () => {
  await using site = await startSite();
  await using mirror = await startSite();
  const messages = await fill(site);
  const batchesOf = ({ client }) => Array.fromAsync(client.log("events").batches());
  const batches = await batchesOf(site);
  assertEquals(batches.map(({ offset, count }) => [offset, count]), [[1, 1], [2, 20], [22, 2]]);
  await mirror.client.publishBatch(batches[0]);
  for (const batch of [batches[1], batches[1], batches[2]]) {
    await mirror.client.publishBatch(batch, { durable: true, id: `${batch.offset}` });
  }
  const bytesOf = (batches) => batches.map((batch) => batch.bytes);
  assertEquals(bytesOf(await batchesOf(mirror)), bytesOf(batches));
  const records = await mirror.read();
  assertEquals([pairsOf(records), records[0].headers.get("Unit")], [messages, "K"]);
  assertEquals(mirror.relay.stats().batchExpansions, 0);
});

Deno.test("A message that no batch can hold is an error for batches, and replay reads it", async () => {
  await using site = await startSite(undefined, { limits: { maxPayload: "4MiB" } });
  for (const size of [1, 3 << 20, 1]) await site.client.append("e.a", new Uint8Array(size));
  const errors = [], onError = (error) => errors.push(error.code);
  const batches = await Array.fromAsync(site.client.log("events").batches({ onError }));
  assertEquals([offsetsOf(batches), errors], [[1, 3], ["bad_batch"]]);
  assertEquals(offsetsOf(await site.read()), [1, 2, 3]);
});

natsTest("publishBatch sends ordinary messages to a server without envelopes", async () => {
  await using site = await startSite();
  await using server = await startNatsServer();
  await using client = await connect(server.url);
  const messages = await fill(site), incoming = client.messages("e.>", { max: messages.length });
  for await (const batch of site.client.log("events").batches()) await client.publishBatch(batch);
  const received = await Array.fromAsync(incoming);
  assertEquals([pairsOf(received), received[0].headers.get("Unit")], [messages, "K"]);
});

natsTest(
  "publishBatch keeps reply subjects, whether or not the server takes envelopes",
  async () => {
    await using site = await startSite();
    await using server = await startNatsServer();
    await using plain = await connect(server.url);
    await site.client.withBatch((batch) => {
      for (const [subject, data] of readings(20)) batch.publish(subject, data, { reply: "back" });
    }, { compression: "zstd" });
    await until(async () => (await site.read()).length === 20);
    const [batch] = await Array.fromAsync(site.client.log("events").batches());
    for (const client of [site.client, plain]) {
      const incoming = client.messages("e.>", { max: 20 });
      await client.publishBatch(batch);
      assertEquals(await Array.fromAsync(incoming, (m) => m.reply), Array(20).fill("back"));
    }
  },
);

Deno.test("replay refuses a decoder that keeps borrowed bytes in a field", async () => {
  await using site = await startSite();
  await site.client.append("e.a", "payload");
  for (const decode of [(bytes) => ({ tail: bytes.subarray(1) }), (bytes) => [bytes]]) {
    await assertFails(() => site.read({ decode }), "borrowed_bytes");
  }
});

Deno.test("A stock client fetches by the documented format: whole batches, at least one", async () => {
  await using site = await startSite();
  await fill(site);
  const nc = await connectStock({ servers: site.relay.url });
  await using _close = { [Symbol.asyncDispose]: () => nc.close() };
  const ask = (body) => nc.request("$SKERRY.LOG.FETCH.events", body, { timeout: 10_000 });
  const fetch = async (request) => {
    const { data } = await ask(JSON.stringify(request));
    const view = new DataView(data.buffer, data.byteOffset), entries = [];
    const u64 = (at) => Number(view.getBigUint64(at, true)), u32 = (at) => view.getUint32(at, true);
    assertMatch(new TextDecoder().decode(data.subarray(0, 20)), /^SKF.[0-9a-f]{16}$/);
    for (let at = 36; at < data.length; at += 37 + u32(at + 25) + u32(at + 29) + u32(at + 33)) {
      entries.push(`${data[at]}:${u64(at + 1)}+${u64(at + 9)}`);
    }
    return [entries.join(" "), u64(20), u64(28)];
  };
  assertEquals(await fetch({}), ["0:1+1 1:2+20 0:22+1 0:23+1", 24, 24]);
  assertEquals(await fetch({ from: 10, maxBytes: 1 }), ["1:2+20", 22, 24]);
  assertEquals(await fetch({ from: 24, waitMs: 10 }), ["", 24, 24]);
  const wrong = ["[", "[]", '{"from":0}', '{"form":1}', '{"from":1,"time":1}', " ".repeat(2000)];
  for (const body of wrong) {
    assertEquals((await ask(body)).json().error.skerry_code, "invalid_options", body);
  }
});
