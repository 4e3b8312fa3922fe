import { HttpListener } from "../../../src/io/transport/http_listener.ts";
import { writeAll } from "../../../src/io/transport/socket.ts";
import { assert, assertEquals, assertMatch } from "../../support/assert.ts";

const GET = "GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n";

function listening({ maxMs, body = "hello", ready } = {}) {
  const listener = new HttpListener("127.0.0.1", 0, console, maxMs), paths = [];
  listener.serve(async ({ url, method }) => {
    paths.push(new URL(url).pathname);
    if (method === "GET") await ready;
    return new Response(body);
  });
  async function send(text) {
    const conn = await Deno.connect({ hostname: "127.0.0.1", port: listener.port });
    await writeAll(conn, new TextEncoder().encode(text));
    return conn;
  }
  const ask = async (text) => await rest(await send(text));
  return { send, ask, paths, [Symbol.asyncDispose]: () => listener.close() };
}

/** All that arrives until the listener hangs up. */
const rest = (conn) => new Response(conn.readable).text();

Deno.test("A connection gets one whole answer, and is closed", async () => {
  const body = "x".repeat(8 << 20);
  await using http = listening({ body });
  const [head, text] = (await http.ask(GET)).split("\r\n\r\n");
  assertMatch(head, /^HTTP\/1.1 200 [^]*connection: close/);
  assert(text === body, `${text.length} bytes arrived`);
});

Deno.test("HEAD gets no body, and HTTP/1.0 needs no Host", async () => {
  await using http = listening();
  assertMatch(await http.ask(GET.replace("GET", "HEAD")), /content-length: 5\r\n[^]*\r\n\r\n$/);
  assertMatch(await http.ask("GET /a HTTP/1.0\r\n\r\n"), /^HTTP\/1.1 200 [^]*hello$/);
});

Deno.test("The 129th connection closes the oldest, and is served", async () => {
  await using http = listening({ maxMs: 2 ** 30 });
  using stack = new DisposableStack();
  const idle = [];
  for (let i = 0; i < 128; i++) idle.push(stack.use(await http.send("")));
  assertMatch(await http.ask(GET), /hello$/);
  assertEquals(await rest(idle[0]), "");
  await writeAll(idle[1], new TextEncoder().encode(GET));
  assertMatch(await rest(idle[1]), /hello$/);
});

Deno.test("A request that is not finished in time is cut off", async () => {
  await using http = listening({ maxMs: 50 });
  for (const text of ["", "GET /a HTTP/1.1\r\nHo"]) assertEquals(await http.ask(text), "");
});

Deno.test("A head that is too long, or is not HTTP, reaches no handler", async () => {
  await using http = listening();
  assertMatch(await http.ask(GET.replace("/a", `/${"a".repeat(17 << 10)}`)), /^HTTP\/1.1 431 /);
  for (const text of ["PING\r\n", GET.replace("/a", "*"), GET.replace("localhost", "a b")]) {
    assertMatch(await http.ask(text), /^HTTP\/1.1 400 /, text);
  }
  assertEquals(http.paths, []);
});

Deno.test("Of requests that are sent in a row, only the first is handled", async () => {
  await using http = listening();
  await http.ask(GET + GET.replace("/a", "/b").repeat(10));
  assertEquals(http.paths, ["/a"]);
});

Deno.test("A connection that has ended leaves its place to another", async () => {
  await using http = listening({ maxMs: 2 ** 30 });
  using oldest = await http.send("");
  for (let i = 0; i < 200; i++) {
    (await http.send(i % 2 ? GET : "GET /")).close();
    await http.ask(GET);
  }
  await writeAll(oldest, new TextEncoder().encode(GET));
  assertMatch(await rest(oldest), /hello$/);
});

Deno.test("A client that half-closes after its request still gets the whole answer", async () => {
  const body = "x".repeat(8 << 20), ready = Promise.withResolvers();
  await using http = listening({ body, ready: ready.promise });
  const conn = await http.send(GET);
  await conn.closeWrite();
  // By the time another is served, the listener has seen the end of this one's input.
  await http.ask(GET.replace("GET", "HEAD"));
  ready.resolve();
  const [, text] = (await rest(conn)).split("\r\n\r\n");
  assert(text === body, `${text?.length} bytes arrived`);
});

Deno.test("A client that half-closes without a whole request is hung up on", async () => {
  await using http = listening({ maxMs: 2 ** 30 });
  for (const text of ["", "GET /a HTTP/1.1\r\nHo"]) {
    const conn = await http.send(text);
    await conn.closeWrite();
    await rest(conn);
  }
  assertEquals(http.paths, []);
});
