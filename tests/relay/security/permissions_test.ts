// One table of cases, which Skerry and nats-server must both pass.
import { assertEquals } from "../../support/assert.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { err, msg, pub, RawClient } from "../../support/raw_client.ts";
import { start } from "./helpers.ts";

/** A rule, the subjects that it lets a user publish on, and those that it does not. */
const PUBLISHING = [
  [{ allow: ["a"] }, ["a"], ["b", "a.b", "A", "*", ">"]],
  [{ allow: ["a.*"] }, ["a.b", "a.*"], ["a", "a.b.c", "b.b"]],
  [{ allow: ["a.>", "b"] }, ["a.b", "a.b.c", "b"], ["a", "ab.c", "b.c"]],
  [{ deny: ["a.>"] }, ["a", "b", "ab.c"], ["a.b", "a.b.c", "a.*"]],
  [{ deny: ["*.secret"] }, ["secret", "a.b.secret"], ["a.secret"]],
  [{ allow: ["a.>"], deny: ["a.b"] }, ["a.c", "a.b.c"], ["a.b", "b"]],
  [{ allow: ["a.b"], deny: ["a.*"] }, [], ["a.b", "a.c"]],
  [{ deny: [">"] }, [], ["a", "_INBOX.x"]],
  [{ allow: ["a*"] }, ["a*"], ["ab"]],
];

const TRAFFIC = ["a", "a.b", "a.c", "a.b.c", "b", "b.b"];

/** A rule, a SUB, and what that receives of the traffic, or null if it is refused. */
const SUBSCRIBING = [
  [{ allow: ["a"] }, "a", ["a"]],
  [{ allow: ["a"] }, "b", null],
  [{ allow: ["a"] }, ">", null],
  [{ allow: ["a.b"] }, "a.*", null],
  [{ allow: ["a.*"] }, "a.b", ["a.b"]],
  [{ allow: ["a.*"] }, "a.*", ["a.b", "a.c"]],
  [{ allow: ["a.*"] }, "*.b", null],
  [{ allow: ["a.>"] }, "a.*.c", ["a.b.c"]],
  [{ allow: ["a.>"] }, "a.> workers", ["a.b", "a.c", "a.b.c"]],
  [{ allow: ["a.>"] }, "b workers", null],
  [{ deny: ["a.b"] }, "a.b", null],
  [{ deny: ["a.b"] }, "a.*", ["a.c"]],
  [{ deny: ["a.b"] }, "a.* workers", ["a.c"]],
  [{ deny: ["a.>"] }, "a.*", null],
  [{ deny: ["a.>"] }, ">", ["a", "b", "b.b"]],
  [{ deny: ["*.b"] }, ">", ["a", "a.c", "a.b.c", "b"]],
  [{ allow: ["a.>"], deny: ["a.b.>"] }, "a.>", ["a.b", "a.c"]],
  [{ allow: [">"], deny: [">"] }, "a", null],
];

const USERS = [
  { user: "admin" },
  ...PUBLISHING.map(([publish], i) => ({ user: `p${i}`, permissions: { publish } })),
  ...SUBSCRIBING.map(([subscribe], i) => ({ user: `s${i}`, permissions: { subscribe } })),
  { user: "asker", permissions: { publish: { allow: ["ask"] }, subscribe: { allow: ["in.>"] } } },
  { user: "picky", permissions: { subscribe: { deny: ["job.b"] } } },
].map((user) => ({ ...user, password: "p" }));

const publishAll = (subjects) => subjects.map((subject) => pub(subject, "x")).join("");
const delivered = (subjects) => subjects.map((subject) => msg(subject, 1, "x"));
const refusal = (subject) => err(`Permissions Violation for Publish to "${subject}"`);

async function runTable(port) {
  const logIn = (user, commands = "") => RawClient.connect(port, commands, { user, pass: "p" });
  for (const [i, [rule, allowed, denied]] of PUBLISHING.entries()) {
    using watcher = await logIn("admin", "SUB > 1\r\n"), user = await logIn(`p${i}`);
    // Twice, since both servers remember a verdict.
    for (let round = 0; round < 2; round++) {
      const answers = await user.exchange(publishAll([...denied, ...allowed]));
      assertEquals(answers, denied.map(refusal), JSON.stringify(rule));
      assertEquals(await watcher.exchange(), delivered(allowed), JSON.stringify(rule));
    }
  }

  using admin = await logIn("admin");
  for (const [i, [rule, line, received]] of SUBSCRIBING.entries()) {
    using user = await logIn(`s${i}`);
    const [filter, queue] = line.split(" "), what = `${JSON.stringify(rule)} ${line}`;
    const text = `Subscription to "${filter}"${queue ? ` using queue "${queue}"` : ""}`;
    const answers = received ? [] : [err(`Permissions Violation for ${text}`)];
    assertEquals(await user.exchange(`SUB ${line} 1\r\nUNSUB 9\r\n`), answers, what);
    await admin.exchange(publishAll(TRAFFIC));
    assertEquals(await user.exchange(), delivered(received ?? []), what);
    await user.exchange("UNSUB 1\r\n");
  }

  // A reply subject is free to name, but answering on it is a publish, and hearing it a delivery.
  using asker = await logIn("asker", "SUB in.> 1\r\n");
  await admin.exchange("SUB ask 1\r\n");
  assertEquals(await asker.exchange("PUB ask elsewhere 0\r\n\r\n"), []);
  assertEquals(await admin.exchange("PUB in.q back 0\r\n\r\n"), ["MSG ask 1 elsewhere 0\r\n\r\n"]);
  const heard = await asker.exchange();
  assertEquals(heard, ["MSG in.q 1 back 0\r\n\r\n"]);
  assertEquals(await asker.exchange(pub("back", "x")), [refusal("back")]);

  // What one member of a queue group may not see goes to another.
  using picky = await logIn("picky", "SUB job.* workers 1\r\n");
  using other = await logIn("admin", "SUB job.* workers 1\r\n");
  await admin.exchange(publishAll(Array(20).fill("job.b")));
  assertEquals([(await picky.exchange()).length, (await other.exchange()).length], [0, 20]);
}

Deno.test("Skerry passes the table of permission cases", async () => {
  await using relay = await start({ auth: { users: USERS } });
  await runTable(relay.port);
});

natsTest("nats-server passes the same table of permission cases", async () => {
  const config = `authorization { timeout: 20, users: ${JSON.stringify(USERS, null, 1)} }`;
  await using server = await startNatsServer({ config });
  await runTable(server.port);
});

Deno.test("No spelling of a subject or a filter gets round a rule", async () => {
  const permissions = { publish: { deny: ["a.>", "é"] }, subscribe: { allow: ["a.*"] } };
  await using relay = await start({
    auth: { users: [{ token: "u", permissions }, { token: "t" }] },
  });
  using admin = await RawClient.connect(relay.port, "SUB > 1\r\n", { auth_token: "t" });
  using user = await RawClient.connect(relay.port, "SUB a.> 1\r\n", { auth_token: "u" });
  await user.exchange(publishAll(["a..b", "a.b.", ".a.b", "a.>", "\xc3\xa9"]));
  assertEquals(await admin.exchange(), []);
  await admin.exchange(publishAll(["a.b.c", "a.b"]));
  assertEquals(await user.exchange(), delivered(["a.b"]));
});
