import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { wsconnect } from "@nats-io/transport-node";
import { assert, assertEquals, assertStringIncludes } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { until } from "../../support/wait.ts";
import {
  assertCode,
  bare,
  join,
  LOCAL,
  openSocket,
  pattern,
  pki,
  start,
  UPGRADE,
} from "./helpers.ts";

const BINARY = 2, PING = 9, PONG = 10, FIN = 0x80;

async function dial(relay) {
  return bare(await Deno.connect({ ...LOCAL, port: Number(new URL(relay.websocketUrl).port) }));
}

async function statusOf(relay, request) {
  using peer = await dial(relay);
  await peer.send(request);
  return Number((await peer.read("\r\n")).split(" ")[1]);
}

async function upgraded(relay) {
  const peer = await dial(relay);
  await peer.send(`${UPGRADE}\r\n`);
  await peer.read("INFO");
  return peer;
}

/** A client's frame of under 126 bytes, whose mask changes nothing. */
const frame = (first, text) => `${String.fromCharCode(first, 0x80 | text.length)}\0\0\0\0${text}`;

Deno.test("Only programs and listed origins may connect, and a reload changes the list", async () => {
  await using relay = await start({
    websocket: { ...LOCAL, origins: ["https://Shop.example:443/"] },
  });
  const from = (origin) => statusOf(relay, `${UPGRADE}Origin: ${origin}\r\n\r\n`);
  assertEquals(await statusOf(relay, `${UPGRADE}\r\n`), 101);
  assertEquals(await from("https://shop.example"), 101);
  const foreign = ["http://shop.example", "https://shop.example.org", "https://shop.example:8443"];
  for (const origin of [...foreign, "http://127.0.0.1", "null", ""]) {
    assertEquals(await from(origin), 403, origin);
  }
  await relay.change({ websocket: { ...LOCAL, origins: ["*"] } });
  assertEquals(await from("null"), 101);
  for (const origin of ["shop.example", "https://shop.example/cart", "https://*.example"]) {
    await assertCode(start({ websocket: { ...LOCAL, origins: [origin] } }), "invalid_options");
  }
});

Deno.test("What is no WebSocket handshake gets an HTTP error, or is timed out", async () => {
  await using relay = await start({ websocket: LOCAL });
  assertEquals(await statusOf(relay, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"), 426);
  assertEquals(await statusOf(relay, "CONNECT {}\r\nPING\r\n"), 400);
  assertEquals(await statusOf(relay, `${UPGRADE.replace(": 13", ": 7")}\r\n`), 400);
  assertEquals(await statusOf(relay, `${UPGRADE}Long: ${"x".repeat(20_000)}\r\n\r\n`), 400);
  await using hasty = await start({ websocket: LOCAL, limits: { connectTimeout: "50ms" } });
  using slow = await dial(hasty);
  await slow.send("GET / HT");
  assertEquals(await slow.read(), "");
});

Deno.test("NATS frames may be cut across WebSocket frames, with pings between", async () => {
  await using relay = await start({ websocket: LOCAL });
  using peer = await upgraded(relay);
  await peer.send(
    frame(BINARY, "SUB a 1\r\nPU") + frame(FIN | PING, "beat") + frame(FIN, "B a 2\r\nh") +
      frame(FIN | 1, "i\r\n"),
  );
  const text = await peer.read("MSG a 1 2\r\nhi\r\n");
  assertStringIncludes(text, "MSG a 1 2\r\nhi\r\n");
  assertStringIncludes(text, "\x8a\x04beat");
});

Deno.test("A WebSocket message that is too large, endless or malformed ends its connection", async () => {
  await using relay = await start({ websocket: LOCAL });
  const padded = frame(0, "x") + frame(FIN | PONG, "p".repeat(125)).repeat(400);
  const inputs = [
    "\x82\xff\0\0\0\0\x10\0\0\0\0\0\0\0",
    frame(BINARY, "x") + padded.repeat(220),
    "\x82\x04PING",
    frame(FIN, "PING\r\n"),
    frame(BINARY, "PI") + frame(FIN | BINARY, "NG\r\n"),
    frame(FIN | 0x40 | BINARY, "PING\r\n"),
    frame(FIN | 3, "PING\r\n"),
    frame(PING, "in parts"),
    "\x89\xfe\x01\0\0\0\0\0",
  ];
  for (const [i, input] of inputs.entries()) {
    using peer = await upgraded(relay);
    await peer.send(input).catch(() => {/* It may be hung up on first. */});
    await peer.read();
    await until(() => relay.stats().protocolErrors === i + 1);
  }
  assertStringIncludes(relay.lines[0], "Message Exceeded");
});

Deno.test("A client's WebSocket leaves the bytes that it is lent as they were", async () => {
  await using relay = await start({ websocket: LOCAL });
  using peer = await openSocket(relay.websocketUrl);
  const bytes = new TextEncoder().encode("PING\r\n");
  await peer.send(bytes);
  assertEquals(new TextDecoder().decode(bytes), "PING\r\n");
});

Deno.test("A stock WebSocket client logs in and gets answers", async () => {
  await using relay = await start({ websocket: LOCAL, auth: { token: "t" } });
  await using service = await join(relay.url, { token: "t" });
  service.subscribe("echo", (m) => m.respond(m.data));
  await service.flush();
  const client = await wsconnect({ servers: relay.websocketUrl, token: "t", reconnect: false });
  const { data } = await client.request("echo", pattern(800_000), { timeout: 20_000 });
  await client.close();
  await until(() => relay.stats().connections === 1);
  assertEquals(Buffer.compare(data, pattern(800_000)), 0);
});

/** Runs in the page: answers each request with its bytes reversed, and notes what it got. */
function serveInPage(url) {
  const socket = new WebSocket(url), encode = (text) => new TextEncoder().encode(text);
  socket.binaryType = "arraybuffer";
  globalThis.received = [];
  let unread = new Uint8Array();
  return new Promise((resolve) => {
    socket.onclose = () => resolve("refused");
    socket.onopen = () =>
      socket.send('CONNECT {"verbose":false,"auth_token":"t"}\r\nSUB page 1\r\nPING\r\n');
    socket.onmessage = ({ data }) => {
      const earlier = unread;
      unread = new Uint8Array(earlier.length + data.byteLength);
      unread.set(earlier);
      unread.set(new Uint8Array(data), earlier.length);
      for (let start; (start = unread.indexOf(10) + 1) > 0;) {
        const [op, , , reply, size] = new TextDecoder().decode(unread.subarray(0, start)).trim()
          .split(" ");
        const end = op === "MSG" ? start + Number(size) + 2 : start;
        if (end > unread.length) return;
        if (op === "PONG") resolve("ready");
        if (op === "MSG") {
          const payload = unread.slice(start, end - 2);
          globalThis.received.push(crypto.subtle.digest("SHA-256", payload));
          socket.send(new Blob([encode(`PUB ${reply} ${size}\r\n`), payload.toReversed(), "\r\n"]));
        }
        unread = unread.subarray(end);
      }
    };
  });
}

chromiumTest(
  "A page exchanges messages with a TCP client over ws and wss, byte for byte",
  async (browser) => {
    const html = () =>
      new Response("<title>Page</title>", { headers: { "content-type": "text/html" } });
    await using site = Deno.serve({ ...LOCAL, onListen() {} }, html);
    await using otherSite = Deno.serve({ ...LOCAL, onListen() {} }, html);
    const origin = `http://127.0.0.1:${site.addr.port}`;
    // Chromium does not know the test's CA.
    await using context = await browser.newContext({ ignoreHTTPSErrors: true });
    for (const tls of [false, pki.server]) {
      const websocket = { ...LOCAL, tls, origins: [origin] };
      await using relay = await start({ websocket, auth: { token: "t" } });
      await using client = await join(relay.url, { token: "t" });
      const page = await context.newPage();
      await page.goto(`http://127.0.0.1:${otherSite.addr.port}`);
      assertEquals(await page.evaluate(serveInPage, relay.websocketUrl), "refused");
      await until(() => relay.lines.some((line) => line.includes("websocket.origins")));

      await page.goto(origin);
      assertEquals(await page.evaluate(serveInPage, relay.websocketUrl), "ready");
      const payloads = [0, 5, 800_000, 70_000, 800_000, 800_000].map(pattern);
      await Promise.all(payloads.map(async (payload) => {
        const { data } = await client.request("page", payload, { timeoutMs: 30_000 });
        assert(Buffer.compare(data, payload.toReversed()) === 0, `at ${payload.length} bytes`);
      }));
      const digests = await page.evaluate(async () =>
        (await Promise.all(globalThis.received)).map((digest) => [...new Uint8Array(digest)])
      );
      assertEquals(
        digests,
        payloads.map((bytes) => [...createHash("sha256").update(bytes).digest()]),
      );
      await page.close();
    }
  },
);
