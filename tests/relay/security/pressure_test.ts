// Frozen readers and flooding senders, against a relay whose memory can be measured alone.
import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { assert, assertEquals, assertStringIncludes } from "../../support/assert.ts";
import { spawn, started } from "../../support/processes.ts";
import { pub } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import {
  bare,
  join,
  listenerFor,
  LOCAL,
  openSocket,
  SECURE_TRANSPORTS,
  UPGRADE,
} from "./helpers.ts";

const MIB = 1 << 20;
/** The loads are over twice this, so a relay that kept them would be far beyond it. */
const MAX_GROWTH_BYTES = 24 * MIB, LOAD_MIB = 64;
const HELLO = 'CONNECT {"verbose":false,"auth_token":"t"}\r\n';
const CHUNK = Buffer.from(pub("load", "x".repeat(16_000)).repeat(64));

async function startMeasured(transport, limits) {
  const options = { ...LOCAL, ...listenerFor(transport), auth: { token: "t" }, limits };
  const script = import.meta.resolve("./measured_relay.ts");
  const args = ["run", "-A", "--v8-flags=--expose-gc", script, JSON.stringify(options)];
  const run = spawn(Deno.execPath(), args);
  const [, url] = await started(run, /url (\S+)\n/);
  try {
    const bystander = await join(url, { token: "t" });
    const measure = async () =>
      (await bystander.request("measure", "", { timeoutMs: 30_000 })).json();
    const before = await measure();
    return {
      url,
      /** Each call is also a request that another client of the relay gets answered. */
      async check() {
        const now = await measure(), growth = now.liveBytes - before.liveBytes;
        assert(growth < MAX_GROWTH_BYTES, `The relay grew by ${growth} bytes`);
        return now;
      },
      async [Symbol.asyncDispose]() {
        await bystander.close();
        await run.stop("SIGKILL");
      },
    };
  } catch (error) {
    await run.stop("SIGKILL");
    throw error;
  }
}

async function logIn(url, commands = "") {
  const peer = await openSocket(url);
  await peer.send(`${HELLO}${commands}PING\r\n`);
  assertStringIncludes(await peer.read("PONG"), "PONG");
  return peer;
}

/** Sends until the load is gone or the relay takes no more, and gives the MiB that it took. */
async function flood(peer, chunk) {
  let sent = 0;
  const done = (async () => {
    for (; sent < LOAD_MIB; sent++) await peer.send(chunk);
  })().catch(() => {/* The test closes the socket under it. */});
  for (let seen = -1; seen < sent; await sleep(400)) seen = sent;
  return { sent, done };
}

for (const transport of SECURE_TRANSPORTS) {
  Deno.test(`A frozen ${transport} reader is cut off, and the others lose nothing`, async () => {
    const limits = { maxPending: "4MiB", maxStall: "1s", connectTimeout: "20s" };
    await using relay = await startMeasured(transport, limits);
    using _frozen = await logIn(relay.url, "SUB load 1\r\n");
    using sender = await logIn(relay.url);
    await using reader = await join(relay.url, { token: "t" });
    let received = 0;
    reader.subscribe("load", () => received++);
    await reader.flush();
    for (let i = 1; i <= LOAD_MIB; i++) {
      await sender.send(CHUNK);
      await until(() => received >= 64 * (i - 1));
      if (i % 16 === 0) await relay.check();
    }
    await until(() => received === 64 * LOAD_MIB);
    assertEquals((await relay.check()).slowConsumers, 1);
  });

  Deno.test(`A flooding ${transport} sender that must wait is not read meanwhile`, async () => {
    const limits = { maxPending: "4MiB", maxStall: "60s", connectTimeout: "20s" };
    await using relay = await startMeasured(transport, limits);
    using frozen = await logIn(relay.url, "SUB load 1\r\n");
    using sender = await logIn(relay.url);
    const { sent, done } = await flood(sender, CHUNK);
    assert(sent < LOAD_MIB, `The relay took ${sent} MiB`);
    assertEquals((await relay.check()).slowConsumers, 0);
    frozen[Symbol.dispose]();
    await done;
    await sender.send("PING\r\n");
    await sender.read("PONG");
    assert((await relay.check()).inMsgs >= 64 * LOAD_MIB);
  });
}

Deno.test("A stranger's large WebSocket message is not gathered", async () => {
  await using relay = await startMeasured("ws", { connectTimeout: "20s" });
  using stack = new DisposableStack();
  const message = Buffer.alloc(8 * MIB, " "), sends = [];
  for (let i = 0; i < 8; i++) {
    sends.push(stack.use(await openSocket(relay.url)).send(message).catch(() => {}));
  }
  for (let i = 0; i < 5; i++) await relay.check();
  await until(async () => (await relay.check()).authFailures === 8, "each to be refused");
  stack.dispose();
  await Promise.all(sends);
});

Deno.test("A WebSocket message is acted on as it arrives, and none of it is kept", async () => {
  await using relay = await startMeasured("ws", { connectTimeout: "20s" });
  using stack = new DisposableStack();
  const port = Number(new URL(relay.url).port), senders = 8, chunks = LOAD_MIB / senders - 1;
  const before = (await relay.check()).inMsgs;
  for (let i = 0; i < senders; i++) {
    const peer = stack.use(bare(await Deno.connect({ ...LOCAL, port })));
    // The frame claims 8 MiB, which never all come. Its mask changes nothing.
    await peer.send(`${UPGRADE}\r\n\x82\xff\0\0\0\0\0\x80\0\0\0\0\0\0${HELLO}`);
    for (let n = 0; n < chunks; n++) await peer.send(CHUNK);
  }
  let checks = 0;
  // Each check is a request and its answer.
  await until(async () =>
    (await relay.check()).inMsgs - before - 2 * ++checks === senders * chunks * 64
  );
});

for (const transport of SECURE_TRANSPORTS) {
  Deno.test(`Failed ${transport} handshakes leave nothing in memory`, async () => {
    await using relay = await startMeasured(transport, {});
    const port = Number(new URL(relay.url).port), count = 400;
    async function liveBytesAfterFailures() {
      for (let i = 0; i < count; i++) {
        const conn = await Deno.connect({ hostname: "127.0.0.1", port });
        if (i % 2 === 0) await conn.write(Buffer.from("nonsense here\r\n\r\n"));
        await conn.closeWrite();
        await conn.readable.pipeTo(new WritableStream()).catch(() => {/* It may be reset. */});
      }
      return (await relay.check()).liveBytes;
    }
    const warm = await liveBytesAfterFailures();
    const bytesEach = (await liveBytesAfterFailures() - warm) / count;
    assert(bytesEach < 4000, `Each one left ${bytesEach} bytes`);
  });
}
