import * as fc from "fast-check";
import { BlockPool } from "../../../src/core/message/block_pool.ts";
import { Outbox } from "../../../src/io/transport/outbox.ts";
import { textOf } from "../../core/message/batch/envelopes.ts";
import { assert, assertEquals } from "../../support/assert.ts";

const turn = () => new Promise((resolve) => setImmediate(resolve));

/** An outbox on a socket that takes bytes only when the test says so. */
function setUp(pool = new BlockPool()) {
  const writes = [];
  const peer = {
    received: "",
    writes,
    /** Completes the write in flight with up to `count` bytes. */
    async take(count = Infinity) {
      await turn();
      assert(writes.length <= 1, "two writes were in flight");
      const write = writes.shift(), part = write?.bytes.subarray(0, count);
      if (part) peer.received += textOf(part);
      write?.resolve(part.length);
      await turn();
    },
    async takeAll() {
      do await peer.take(); while (writes.length > 0);
    },
  };
  const write = (bytes) =>
    new Promise((resolve, reject) => writes.push({ bytes, resolve, reject }));
  return { pool, peer, outbox: new Outbox(pool, { write }) };
}

Deno.test("Outbox sends what gathers together in one write, with one in flight", async () => {
  const { outbox, peer } = setUp();
  for (const text of "abc") outbox.send(text);
  await turn();
  for (const text of "def") {
    outbox.send(text);
    await turn();
  }
  await peer.take();
  assertEquals(peer.received, "abc");
  await peer.take();
  assertEquals([peer.received, peer.writes.length], ["abcdef", 0]);
});

Deno.test("Outbox keeps every byte in order under partial writes, and returns its blocks", () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(fc.boolean(), fc.constantFrom(1, 7, 511, 513, 5000, 300_000))),
      async (steps) => {
        const { outbox, peer, pool } = setUp();
        let sent = "";
        for (const [i, [sends, size]] of steps.entries()) {
          if (sends) {
            const text = String(i).padEnd(size, "abcdefg");
            outbox.send(text);
            sent += text;
          } else await peer.take(size);
          assertEquals(outbox.pendingBytes, sent.length - peer.received.length);
        }
        await peer.takeAll();
        assert(peer.received === sent);
        assertEquals(pool.lentBytes, 0);
      },
    ),
    { seed: 2, numRuns: 100 },
  ));

Deno.test("Outbox tells when its bytes are taken, and when they never will be", async () => {
  const { outbox, peer, pool } = setUp(), outcomes = [];
  outbox.send("abcd");
  outbox.taken().then((taken) => outcomes.push(taken));
  await peer.take(3);
  assertEquals(outcomes, []);
  outbox.send("e");
  outbox.taken().then((taken) => outcomes.push(taken));
  await peer.take();
  peer.writes.shift().reject(new Error("reset"));
  assertEquals([await outbox.taken(), outcomes], [false, [true, false]]);
  outbox.discard();
  assertEquals(pool.lentBytes, 0);
});

Deno.test("Dropping a backlog never cuts a frame", async () => {
  const { outbox, peer, pool } = setUp(), frame = `${"x".repeat(299)}\n`;
  for (let i = 0; i < 100; i++) outbox.send(frame);
  await peer.take(10);
  outbox.dropBacklog();
  outbox.send("bye");
  await peer.takeAll();
  assert(peer.received.length < 100 * frame.length);
  assertEquals([peer.received.replaceAll(frame, ""), pool.lentBytes], ["bye", 0]);
});

Deno.test("A shared body stays whole until its last outbox has sent it", async () => {
  const pool = new BlockPool(), quick = setUp(pool), slow = setUp(pool), body = pool.take(4);
  body.shared = true;
  body.putWire("body");
  for (const { outbox } of [quick, slow]) {
    outbox.send("line ");
    outbox.share(body);
    outbox.send(" more");
  }
  pool.release(body);
  await quick.peer.takeAll();
  quick.outbox.send(" reuse");
  await quick.peer.takeAll();
  slow.outbox.dropBacklog();
  await slow.peer.takeAll();
  assertEquals([quick.peer.received, slow.peer.received], ["line body more reuse", "line body"]);
  assertEquals(pool.lentBytes, 0);
});

Deno.test("A small message to many outboxes borrows small blocks", async () => {
  const pool = new BlockPool(), all = Array.from({ length: 100 }, () => setUp(pool));
  for (const { outbox } of all) outbox.send("hello");
  assert(pool.lentBytes <= 100 * 1024, `it borrowed ${pool.lentBytes} bytes`);
  await Promise.all(all.map(({ peer }) => peer.takeAll()));
});
