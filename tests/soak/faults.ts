// What goes wrong around the traffic.
import { CLIENT_FRAMES, mutatedStream } from "../fuzz/frames.ts";
import { kindsAt } from "./clients.ts";
import { textOf } from "./ledger.ts";
import { openRaw } from "./raw.ts";
import { GUEST_TOKEN } from "./site.ts";

const login = (token) => `CONNECT ${JSON.stringify({ verbose: false, auth_token: token })}\r\n`;
/** Of about 64 KiB each. Far more than the relay and the kernel together hold for one reader. */
const MAX_FLOOD_MESSAGES = 1000, FLOOD_REPEATS = 12_000;

/** Clients that come, ask one question, and go without unsubscribing. */
export async function churn(life, random) {
  const responder = await life.open("skerry"), subject = `echo.${life.id}`;
  responder.subscribe(subject, (text, message) => message.respond(text));
  await responder.flush();
  let visits = 0;
  await life.repeat(100, async () => {
    const visitor = await life.open(random.pick(kindsAt(life.site))), text = textOf(visits++);
    visitor.subscribe(`live.${life.id}.>`, () => {});
    visitor.subscribe(`visit.${life.id}.${visits}.*`, () => {}, `group${visits}`);
    // A new inbox for each would grow the route cache for hours, and blur the check of memory.
    const reply = `answer.${life.id}.${visits % 50}`;
    let answer;
    visitor.subscribe(reply, (text) => answer = text);
    visitor.publish(subject, text, reply);
    await life.until(() => answer, `an answer on ${reply}`);
    if (answer !== undefined) life.ledger.expect(answer === text, `A wrong answer on ${reply}`);
    await life.close(visitor);
    life.ledger.count("visits");
  });
}

/** Broken frames at each layer, from clients that then vanish. None is on a counted subject. */
export async function garbage(life, random) {
  await life.repeat(50, async () => {
    using raw = await openRaw(life.site, { websocket: random.oneIn(2), layers: random.below(4) });
    const text = (random.oneIn(4) ? "" : login(life.site.token)) +
      mutatedStream(random, CLIENT_FRAMES);
    await raw.send(text.slice(0, 60_000)).catch(() => {}); // The relay may have hung up by now.
    await life.pause(random.below(20));
    life.ledger.count("garbage connections");
  });
}

/** Each must be refused. Its message is on a counted subject, so it shows if it gets through. */
export async function intruders(life, random) {
  await life.repeat(200, async () => {
    const [token, refusal] = random.pick([
      [undefined, "Authorization Violation"],
      ["wrong", "Authorization Violation"],
      [GUEST_TOKEN, "Permissions Violation"],
    ]);
    using raw = await openRaw(life.site, { websocket: random.oneIn(2) });
    await raw.send(`${login(token)}PUB live.${life.id}.skerry.0 2\r\n-1\r\n`);
    await raw.readUntil(refusal);
    life.ledger.count("intruders refused");
  });
}

/** A reader that stops must be cut off, while one beside it gets everything. */
export async function frozenReaders(life, random) {
  const { site } = life, subject = `flood.${life.id}`;
  const writer = await life.open(random.pick(["skerry", "stock"])),
    reader = await life.open(random.pick(kindsAt(site)));
  const sequence = life.sequence("beside a frozen reader", "the flood");
  reader.subscribe(subject, (text) => sequence.read(text, FLOOD_REPEATS));
  await reader.flush();
  const cutOff = async () =>
    JSON.parse(await writer.request(`stats.${site.name}`, "")).slowConsumers;
  let sent = 0, frozen = 0;
  await life.repeat(8000, async () => {
    using raw = await openRaw(site, { websocket: random.oneIn(2) });
    await raw.send(`${login(site.token)}SUB ${subject} 1\r\nPING\r\n`);
    await raw.readUntil("PONG");
    for (const limit = sent + MAX_FLOOD_MESSAGES; await cutOff() === frozen;) {
      if (sent >= limit) throw new Error("A frozen reader was never cut off");
      for (let i = 0; i < 4; i++) writer.publish(subject, textOf(sent++, FLOOD_REPEATS));
      await life.settle([sequence], sent);
    }
    frozen++;
    life.ledger.count("frozen readers");
  });
}

export async function linkFaults(life, random) {
  const { site } = life, { proxy } = site, way = () => random.pick(["up", "down"]);
  await life.pause(1000);
  await life.repeat(3000, async () => {
    const end = site.disturb();
    random.pick([
      () => proxy.outage(),
      () => proxy.blackHole(),
      () => proxy.drop(way()),
      () => proxy.cutAfter(way(), 1 + random.below(5000)),
      () => proxy.limitRate(64_000),
    ])();
    await life.pause(random.below(2000));
    // A link that has lost bytes would otherwise stay dead until its timeout.
    proxy.cut();
    proxy.restore();
    end();
    life.ledger.count("link faults");
  });
}
