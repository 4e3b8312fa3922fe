import { Block } from "../src/core/message/block.ts";
import { BlockPool } from "../src/core/message/block_pool.ts";
import { toWire } from "../src/core/message/text.ts";
import { Outbox } from "../src/io/transport/outbox.ts";
import { dialTcp } from "../src/io/transport/tcp.ts";
import { deliveryOverhead, putDeliveries } from "../src/protocols/nats/wire/delivery.ts";
import { RUN } from "./support/subscribers.ts";

const MESSAGES = 1000, SID = toWire("1");
const MAX_FRAME_BYTES = deliveryOverhead(RUN, SID) + RUN.bodyBytes;
const frame = new Block(MAX_FRAME_BYTES);
putDeliveries(frame, RUN, SID, true);

const pool = new BlockPool(), readBuffer = new Uint8Array(64 << 10);

/** Times `send` over a real TCP connection, until the other end has read every byte. */
async function overTcp(
  timer: Deno.BenchContext,
  send: (conn: Deno.TcpConn) => Promise<void>,
): Promise<void> {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  using near = await dialTcp("127.0.0.1", listener.addr.port);
  using far = await listener.accept();
  async function receive(): Promise<void> {
    for (let left = MESSAGES * frame.length; left > 0;) {
      const count = await far.read(readBuffer);
      if (count === null) throw new Error("Bytes were lost");
      left -= count;
    }
  }
  timer.start();
  await Promise.all([send(near), receive()]);
  timer.end();
}

const group = "deliver 1,000 messages of 128 B over TCP";

// `deno bench` waits only for a function that is declared async.
Deno.bench("coalesced", { group, baseline: true }, async (timer) => {
  await overTcp(timer, async (conn) => {
    const outbox = new Outbox(pool, conn);
    for (let i = 0; i < MESSAGES; i++) {
      putDeliveries(outbox.reserve(MAX_FRAME_BYTES), RUN, SID, true);
    }
    await outbox.taken();
  });
});

Deno.bench("one write per message", { group }, async (timer) => {
  await overTcp(timer, async (conn) => {
    for (let i = 0; i < MESSAGES; i++) {
      frame.length = 0;
      putDeliveries(frame, RUN, SID, true);
      for (let at = 0; at < frame.length;) at += await conn.write(frame.view().subarray(at));
    }
  });
});
