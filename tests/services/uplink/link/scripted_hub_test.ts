// What a healthy nats-server cannot be made to say.
import { assertEquals } from "../../../support/assert.ts";
import { failsWith, leafUrl, World } from "./hub.ts";

const GREETING = 'INFO {"leafnode_urls":[],"max_payload":1024}\r\n';
const ACCEPTED = 'INFO {"connect_info":true}\r\nPONG\r\n';

/** Greets one connection, and answers each chunk with what `reply` gives for it. */
function scriptedHub(world, greeting, reply = () => "") {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const served = listener.accept().then(async (conn) => {
    const say = (text) => conn.write(new TextEncoder().encode(text));
    await say(greeting);
    for await (const chunk of conn.readable) await say(reply(new TextDecoder().decode(chunk)));
  }).catch(() => {});
  world.use({ [Symbol.asyncDispose]: () => (listener.close(), served) });
  return { urls: [leafUrl(listener.addr.port)] };
}

const afterLogin = (reply) => (text) => text.startsWith("CONNECT") ? ACCEPTED : reply(text);

const CASES = [
  ["a relay's own loop marker", GREETING, afterLogin((text) => text), /Loop detected/],
  [
    "the hub's word of a loop",
    GREETING,
    afterLogin(() => `-ERR 'Loop detected for leafnode account="APP"'\r\n`),
    /Loop detected/,
  ],
  ["another protocol's greeting", "SSH-2.0-OpenSSH\r\n", undefined, /Wrong port/],
  ["an INFO that is no JSON", "INFO {\r\n", undefined, /broke the leaf protocol/],
  ["an INFO of the wrong shape", 'INFO {"leafnode_urls":7}\r\n', undefined, /wrong type/],
  ["a message before the login", GREETING, () => "LMSG a 0\r\n\r\n", /broke the leaf protocol/],
  ["a damaged frame", GREETING, afterLogin(() => "LMSG a x\r\n"), /broke the leaf protocol/],
  ["an error with escapes", GREETING, () => "-ERR '\x1b[2J'\r\n", /closed the link: \\u001b/],
];

for (const [what, greeting, reply, pattern] of CASES) {
  Deno.test(`The link goes down and says why after ${what}`, async () => {
    await using world = new World();
    const relay = await world.startRelay(scriptedHub(world, greeting, reply));
    await failsWith(relay, pattern);
    assertEquals(relay.link().state, "down");
  });
}
