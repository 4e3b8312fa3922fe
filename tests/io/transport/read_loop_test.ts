import { BlockPool } from "../../../src/core/message/block_pool.ts";
import { Outbox } from "../../../src/io/transport/outbox.ts";
import { createPipe } from "../../../src/io/transport/pipe.ts";
import { ReadLoop } from "../../../src/io/transport/read_loop.ts";
import { FROM_CLIENT } from "../../../src/protocols/nats/wire/dialect.ts";
import { Parser } from "../../../src/protocols/nats/wire/parser.ts";
import { assert, assertEquals, assertRejects } from "../../support/assert.ts";
import { pub } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";

async function send(socket, text) {
  const bytes = new TextEncoder().encode(text);
  for (let at = 0; at < bytes.length;) at += await socket.write(bytes.subarray(at));
}

/** A read loop on one end of a pipe. `offered` gathers the size of each buffer it reads into. */
function setUp(onMessage = (_loop) => {}) {
  const [near, far] = createPipe(), seen = [], offered = [];
  const loop = new ReadLoop(
    new Parser(FROM_CLIENT, { maxPayload: 1 << 20, maxControlLine: 4096 }, {
      onMessage(view) {
        seen.push(view.subject());
        onMessage(loop);
      },
      onControl() {},
    }),
  );
  const read = (buffer) => (offered.push(buffer.length), near.read(buffer));
  const ended = loop.run({ ...near, read }, (error) => seen.push(error.message));
  return { far, seen, offered, finish: () => far.closeWrite().then(() => ended) };
}

Deno.test("A held read loop parses nothing more until it is released", async () => {
  const gate = Promise.withResolvers();
  const { far, seen, finish } = setUp((loop) => loop.hold(gate.promise));
  await send(far, pub("a", "") + pub("b", ""));
  const later = send(far, pub("c", ""));
  await until(() => seen.length > 0);
  assertEquals(seen, ["a"]);
  gate.resolve();
  await later;
  await finish();
  assertEquals(seen, ["a", "b", "c"]);
});

Deno.test("After an error the read loop reports once, and drains the rest unparsed", async () => {
  const { far, seen, finish } = setUp();
  await send(far, `${pub("a", "")}KNOCK\r\n${pub("b", "").repeat(1000)}`);
  await finish();
  assertEquals(seen, ["a", "Unknown Protocol Operation"]);
});

Deno.test("The read buffer starts small, grows under load and shrinks when idle", async () => {
  const { far, offered, finish } = setUp();
  await send(far, pub("a", "x".repeat(1_000_000)));
  for (let i = 0; i < 40; i++) await send(far, "PING\r\n");
  await finish();
  assert(offered[0] <= 1024 && Math.max(...offered) >= 65_536 && offered.at(-1) <= 1024);
});

Deno.test("Closing a pipe ends the reads and writes that wait on it", async () => {
  const [near, far] = createPipe();
  const read = far.read(new Uint8Array(1)), write = far.write(new Uint8Array(1));
  near.close();
  assertEquals(await read, null);
  await assertRejects(() => write, Deno.errors.BrokenPipe);
});

Deno.test("A ping-pong over a pipe lets timers run", async () => {
  const [near, far] = createPipe(), byte = new Uint8Array(1);
  let fired = false;
  const timer = setTimeout(() => fired = true, 0);
  for (let i = 0; i < 200_000 && !fired; i++) await Promise.all([near.write(byte), far.read(byte)]);
  clearTimeout(timer);
  assert(fired);
});

Deno.test("Output for many that is put off for more input goes out though none comes", async () => {
  const [near, far] = createPipe(), pool = new BlockPool();
  let sent = 0, messages = 0;
  const socket = { write: (bytes) => Promise.resolve((sent += bytes.length, bytes.length)) };
  const outboxes = Array.from({ length: 8 }, () => new Outbox(pool, socket));
  const onMessage = () => outboxes[messages++ % outboxes.length].send("x");
  const parser = new Parser(FROM_CLIENT, { maxPayload: 1024, maxControlLine: 64 }, { onMessage });
  // It fills each buffer exactly, and falls silent after the first few of the largest.
  let largeReads = 3;
  async function read(buffer) {
    if (largeReads === 0) return await near.read(buffer);
    if (buffer.length > 200_000) largeReads--;
    const frames = pub("a", "x".repeat(499)).repeat(buffer.length / 512);
    return new TextEncoder().encodeInto(frames, buffer).written;
  }
  const ended = new ReadLoop(parser).run({ read }, (error) => assertEquals(error, undefined));
  await until(() => largeReads === 0 && sent === messages);
  assert(messages > 1000);
  await far.closeWrite();
  await ended;
});

Deno.test("A hold that is asked for during a read is heeded before the chunk is parsed", async () => {
  const [near, far] = createPipe(), gate = Promise.withResolvers(), offers = [];
  const onMessages = ({ count }) => (offers.push(loop.isHalted), count);
  const loop = new ReadLoop(
    new Parser(FROM_CLIENT, { maxPayload: 9, maxControlLine: 64 }, { onMessages }),
  );
  const ended = loop.run(near, () => {});
  loop.hold(gate.promise);
  await send(far, pub("a", ""));
  await until(() => loop.receivedBytes > 0);
  gate.resolve();
  await far.closeWrite();
  await ended;
  assertEquals(offers, [false]);
});
