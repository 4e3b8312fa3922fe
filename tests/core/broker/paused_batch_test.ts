// A batch that is opened for stock subscribers pauses whenever its publisher is asked to wait.
import { assert, assertEquals } from "../../support/assert.ts";
import { pub } from "../../support/raw_client.ts";
import { expectFlow, numbered, testRelay, times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { pack, textOf } from "../message/batch/envelopes.ts";

const batchOf = (count, size) => {
  const messages = times(count, (i) => ({ subject: "s.a", payload: numbered(i, size) }));
  return pub("$SKERRY.BATCH", textOf(pack(messages, "zstd")));
};

Deno.test("All of a batch reaches 300 subscribers while a rollup decodes it", async () => {
  const rollups = [{ subjects: ["s.a"], windows: ["1h"], decode: () => 1 }];
  await using relay = await testRelay({ rollups });
  const subscribers = await Promise.all(times(300, () => relay.client("SUB s.a 1\r\n")));
  const publisher = await relay.client();
  assertEquals(await publisher.exchange(batchOf(3000, 8)), []);
  assertEquals(relay.stats().outMsgs, 300 * 3000);
  for (const subscriber of [subscribers[0], subscribers[299]]) {
    await expectFlow(subscriber, "s.a", 3000, 8);
  }
  await until(() => relay.stats().rollups.readings === 3000);
});

Deno.test("What follows a paused batch is delivered after all of it", async () => {
  const rollups = [{ subjects: ["s.a"], windows: ["1h"], decode: () => 1 }];
  await using relay = await testRelay({ rollups });
  const subscriber = await relay.client("SUB s.a 1\r\n"), publisher = await relay.client();
  await publisher.exchange(batchOf(5000, 100) + pub("s.a", numbered(5000, 100)));
  await expectFlow(subscriber, "s.a", 5001, 100);
});

for (const ending of ["its publisher hangs up", "the relay shuts down"]) {
  Deno.test(`A paused batch is finished when ${ending}`, async () => {
    const limits = { maxPayload: "32KiB", maxPending: "64KiB" };
    await using relay = await testRelay({ limits });
    const subscriber = await relay.client("SUB s.a 1\r\n"), publisher = await relay.client();
    const paused = until(() => relay.stats().stalls > 0);
    await publisher.send(batchOf(8000, 100));
    await paused;
    const ended = ending.includes("relay") ? relay.relay.close() : publisher.close();
    await expectFlow(subscriber, "s.a", 8000, 100);
    await ended;
  });
}

Deno.test("The rest of a paused batch follows permissions that are reloaded meanwhile", async () => {
  const denying = (token, subject) => ({ token, permissions: { subscribe: { deny: [subject] } } });
  const optionsWith = (subject) => ({
    limits: { maxPending: "2MiB", maxStall: "1m" },
    auth: { users: [{ token: "all" }, denying("same", "other"), denying("loser", subject)] },
  });
  await using relay = await testRelay(optionsWith("other"));
  const join = (token, commands?) => relay.client(commands, { auth_token: token });
  const slow = await join("all", times(10, (i) => `SUB s.big ${i}\r\n`).join(""));
  const same = [await join("same", "SUB s.a 1\r\n"), await join("same", "SUB s.a q 1\r\n")];
  const loser = await join("loser", "SUB *.a 1\r\n"), publisher = await join("all");
  const messages = times(300, (i) => [
    { subject: "s.big", payload: numbered(i, 6000) },
    { subject: "s.a", payload: numbered(i, 8) },
  ]);
  await publisher.send(pub("$SKERRY.BATCH", textOf(pack(messages.flat(), "zstd"))));
  await until(() => relay.stats().stalls > 0);
  await relay.relay.reload({ ...optionsWith("s.a"), port: 0, logging: { level: "off" } });
  assert((await loser.exchange()).length < 300, "the batch was over before the reload");
  slow.close();
  await publisher.exchange();
  assertEquals(await loser.exchange(), []);
  for (const subscriber of same) await expectFlow(subscriber, "s.a", 300, 8);
});

Deno.test("A paused batch follows users who gain their first permissions, or lose their last", async () => {
  const limited = (token, subject) => ({ token, permissions: { subscribe: { deny: [subject] } } });
  const optionsWith = (...users) => ({
    limits: { maxPending: "2MiB", maxStall: "1m" },
    auth: { users: [{ token: "all" }, ...users] },
  });
  await using relay = await testRelay(optionsWith({ token: "loser" }, limited("freed", "other")));
  const join = (token, commands?) => relay.client(commands, { auth_token: token });
  const slow = await join("all", times(10, (i) => `SUB s.big ${i}\r\n`).join(""));
  // The topic of those without permissions outlasts the reload, with other members.
  const keepers = [await join("all", "SUB *.a 1\r\n"), await join("freed", "SUB *.a 1\r\n")];
  const loser = await join("loser", "SUB *.a 1\r\n"), publisher = await join("all");
  const messages = times(300, (i) => [
    { subject: "s.big", payload: numbered(i, 6000) },
    { subject: "s.a", payload: numbered(i, 8) },
  ]);
  await publisher.send(pub("$SKERRY.BATCH", textOf(pack(messages.flat(), "zstd"))));
  await until(() => relay.stats().stalls > 0);
  const reloaded = optionsWith(limited("loser", "s.a"), { token: "freed" });
  await relay.relay.reload({ ...reloaded, port: 0, logging: { level: "off" } });
  assert((await loser.exchange()).length < 300, "the batch was over before the reload");
  slow.close();
  await publisher.exchange();
  assertEquals((await loser.exchange()).length, 0);
  for (const subscriber of keepers) await expectFlow(subscriber, "s.a", 300, 8);
});
