// The tap and the fetch service on a broker, with origins and a disk that the test controls.
import { Envelope } from "../../../src/core/message/batch/envelope.ts";
import { encodeHeaders } from "../../../src/core/message/headers.ts";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { NOBODY, Route } from "../../../src/core/registry/route.ts";
import { realDisk } from "../../../src/io/storage/disk.ts";
import { openStore } from "../../../src/log/store.ts";
import { decodePage } from "../../../src/protocols/nats/wire/log_page.ts";
import { Answers } from "../../../src/services/logs/answers.ts";
import { FetchService, MAX_FETCHES_EACH } from "../../../src/services/logs/fetch_service.ts";
import { Log, MAX_RECEIPT_BYTES } from "../../../src/services/logs/log.ts";
import { LogTap } from "../../../src/services/logs/tap.ts";
import { assert, assertEquals, assertFalse } from "../../support/assert.ts";
import { newBroker, request, runOf, tapOf } from "../../support/broker.ts";
import { tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { pack, range, readings } from "./helpers.ts";

/** A lone publish takes the smallest block. */
const MAX_RECEIPTS = MAX_RECEIPT_BYTES / 512;
const logger = { info() {}, warn() {}, error() {} };

class Caller {
  holds = [];
  replies = [];
  #route = new Route({
    ...NOBODY,
    taps: [{ tap: tapOf([], (answer) => this.replies.push(answer.payload().slice())) }],
  }, true);
  constructor(traits = {}) {
    Object.assign(this, traits);
  }
  hold(released) {
    this.holds.push(released);
  }
  maySee() {
    return true;
  }
  privateRoute() {
    return this.#route;
  }
  get answers() {
    return this.replies.map((bytes) => JSON.parse(new TextDecoder().decode(bytes)));
  }
}

/** Logs "a" and "b" both store `e.>`. `beforeSync[name]` may delay or fail that log's syncs. */
async function startBench(names = ["a"]) {
  const dir = await tempDir(), beforeSync = {}, broker = newBroker();
  const disk = {
    ...realDisk,
    async openToAppend(path) {
      const file = await realDisk.openToAppend(path), name = path.split(/[\\/]/).at(-2);
      return { ...file, sync: async () => (await beforeSync[name]?.(), file.sync()) };
    },
  };
  const settings = Object.fromEntries(names.map((name) => [name, { maxBytes: 1 << 30 }]));
  const store = await openStore(dir.path, settings, { logger, disk });
  const answers = new Answers(broker);
  const logs = [...store.logs.values()].map((storage) => new Log(storage, ["e.>"], answers));
  const tap = new LogTap(logs, answers), service = new FetchService(logs, answers, 1 << 20, logger);
  broker.registry.tap(tap);
  broker.registry.tap(service);
  const gates = [];
  const bench = {
    logs,
    beforeSync,
    /** Holds a log's syncs back until the returned function is called. */
    stall(name) {
      const gate = Promise.withResolvers();
      beforeSync[name] = () => gate.promise;
      gates.push(gate);
      return gate.resolve;
    },
    request(origin, subject, payload = "", id?) {
      const headers = id && encodeHeaders({ "Nats-Msg-Id": id });
      return request(broker, subject, payload, origin, headers);
    },
    async store(messages) {
      const carrier = composeMessage("$SKERRY.BATCH", pack(messages));
      const last = logs[0].storage.lastOffset + messages.length;
      const envelope = new Envelope(runOf(carrier), 1 << 20);
      tap.deliverEnvelope(
        envelope,
        envelope.subjects.map((each) => tap.select(each)),
        new Caller(),
      );
      await logs[0].storage.waitFor(last);
    },
    async fetch(origin, request) {
      bench.request(origin, "$SKERRY.LOG.FETCH.a", JSON.stringify(request));
      return decodePage(await until(() => origin.replies.pop()));
    },
    async [Symbol.asyncDispose]() {
      for (const gate of gates) gate.resolve();
      await service.close();
      await store.close();
      await dir[Symbol.asyncDispose]();
    },
  };
  return bench;
}

Deno.test("Neither a publish nor its duplicate is answered until every log has synced", async () => {
  await using bench = await startBench(["a", "b"]);
  const caller = new Caller(), release = bench.stall("b");
  bench.request(caller, "e.x", "", "id");
  await bench.logs[0].storage.waitFor(1);
  bench.request(caller, "e.x", "", "id");
  assertEquals(caller.answers, []);
  release();
  await bench.logs[1].storage.waitFor(1);
  assertEquals(caller.answers, [{ stream: "a", seq: 1 }, { stream: "a", seq: 1, duplicate: true }]);
});

Deno.test("A failed sync gives an error, never an acknowledgement, and a retry is stored", async () => {
  await using bench = await startBench(["a", "b"]);
  const caller = new Caller();
  bench.beforeSync.b = () => {
    delete bench.beforeSync.b;
    throw Object.assign(new Error("No space left on device"), { code: "ENOSPC" });
  };
  bench.request(caller, "e.x", "", "id");
  bench.request(caller, "e.x", "", "id");
  await until(() => caller.replies.length === 2);
  assertEquals(caller.answers.map(({ error }) => error?.err_code), [10077, 10077]);
  bench.request(caller, "e.x", "", "id");
  await until(() => caller.replies.length === 3);
  assertEquals(caller.answers[2], { stream: "a", seq: 1, duplicate: true });
  assertEquals(bench.logs.map((log) => log.stats().messages), [1, 1]);
});

Deno.test("A publisher is held while the disk lags, and let go when it catches up", async () => {
  await using bench = await startBench();
  const caller = new Caller(), release = bench.stall("a"), payload = new Uint8Array(1 << 18);
  let sent = 0;
  for (; caller.holds.length === 0 && sent < 128; sent++) bench.request(caller, "e.x", payload);
  assertEquals([caller.holds.length, bench.logs[0].stats().stalls], [1, 1]);
  release();
  await caller.holds[0];
  await bench.logs[0].storage.waitFor(sent);
  assertEquals(caller.answers.map(({ seq }) => seq), range(1, sent));
});

Deno.test("Duplicates that wait for a stalled disk hold their publisher too", async () => {
  await using bench = await startBench();
  const caller = new Caller(), release = bench.stall("a");
  for (let i = 0; i < MAX_RECEIPTS; i++) bench.request(caller, "e.x", "", "id");
  assertEquals(caller.holds.length, 1);
  release();
  await caller.holds[0];
  assertEquals(caller.replies.length, MAX_RECEIPTS);
});

Deno.test("What comes from the hub is stored and flagged, but is not answered or served", async () => {
  await using bench = await startBench();
  const hub = new Caller({ isRemote: true }), { storage } = bench.logs[0];
  assertFalse(bench.request(hub, "e.x"));
  assert(bench.request(new Caller(), "e.x"));
  assertFalse(bench.request(hub, "$SKERRY.LOG.INFO.a"));
  await storage.waitFor(2);
  assertEquals((await storage.read(1, 1000)).records.map(({ fromHub }) => fromHub), [true, false]);
  assertEquals(hub.replies, []);
});

Deno.test("A fetch shows only the subjects that its reader may see, at their offsets", async () => {
  await using bench = await startBench();
  bench.request(new Caller(), "e.secret", "hidden");
  await bench.logs[0].storage.waitFor(1);
  await bench.store(readings(4, ["e.secret"]));
  await bench.store(readings(6, ["e.open", "e.secret"]));
  await bench.store(readings(4, ["e.open"]));
  await bench.store(readings(4, ["e.secret"]));
  const reader = new Caller({ maySee: (subject) => subject !== "e.secret" });
  const shown = ({ entries }) => entries.map((e) => `${e.kind} ${e.offset} ${e.subject}`.trim());
  const all = ["message 6 e.open", "message 8 e.open", "message 10 e.open", "envelope 12"];

  const page = await bench.fetch(reader, {});
  assertEquals([shown(page), page.next], [all, 20]);
  assertEquals(bench.logs[0].stats().readExpansions, 1);
  const oneByOne = [];
  for (let from = 1; from < 20;) {
    const page = await bench.fetch(reader, { from, maxBytes: 1 });
    oneByOne.push(shown(page).join());
    from = page.next;
  }
  assertEquals(oneByOne, [...all, ""]);
});

Deno.test("One connection's waiting fetches are bounded, and do not keep others out", async () => {
  await using bench = await startBench();
  const greedy = new Caller(), wait = JSON.stringify({ from: 1, waitMs: 30_000 });
  for (let i = 0; i <= MAX_FETCHES_EACH; i++) bench.request(greedy, "$SKERRY.LOG.FETCH.a", wait);
  assertEquals(greedy.answers.map(({ error }) => error.skerry_code), ["buffer_full"]);
  assertEquals((await bench.fetch(new Caller(), {})).next, 1);
  await bench.store(readings(2));
  await until(() => greedy.replies.length === 1 + MAX_FETCHES_EACH);
  assertEquals((await bench.fetch(greedy, { from: 2 })).next, 3);
});
