import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { times } from "../../support/test_relay.ts";
import { clocked, START } from "./clocked.ts";

const RANGES = { "5m": 300, "1h": 3600, "6h": 21_600, "24h": 86_400 };

Deno.test("After more than a day, each range spans its time and accounts for its messages", async () => {
  await using relay = await clocked();
  // Each ten minutes bring as many messages as the number of their hour.
  const sent = [];
  for (let second = 0; second < 26 * 3600; second += 600) {
    sent.push({ second, count: 1 + Math.floor(second / 3600) });
    relay.pass(400, 20);
    await relay.publish(times(sent.at(-1).count, () => "a"));
    relay.pass(200, second < 25.8 * 3600 ? 20 : 2);
  }
  for (const [range, seconds] of Object.entries(RANGES)) {
    const { from, to, points } = await relay.json(`/history?range=${range}`);
    assertEquals([to, to - from], [START + 26 * 3_600_000, 1000 * seconds]);
    assert(points.length > 100 && points.length <= 180, `${range} has ${points.length} points`);
    assert(points[0].time - from < 100 * seconds && to - points.at(-1).time <= 2000, range);
    const plotted = points.reduce((sum, { inMsgs, seconds }) => sum + inMsgs * seconds, 0);
    const inRange = sent.filter(({ second }) => START + 1000 * (second + 400) >= from);
    assertEquals(Math.round(plotted), inRange.reduce((sum, { count }) => sum + count, 0), range);
  }
});

Deno.test("A rare message shows in the rate, and a flood that has ended does not", async () => {
  await using relay = await clocked();
  const shown = async () => (await relay.json("/overview")).figures[0].value;
  relay.pass(4);
  assertEquals(await shown(), "0/s");
  for (const [seconds, count, rate] of [[60, 10, "1/min"], [600, 7, "6/h"]]) {
    for (let i = 0; i < count; i++) {
      await relay.publish(["a"]);
      relay.pass(seconds, 2);
    }
    assertEquals(await shown(), rate);
  }
  await relay.publish(times(1000, () => "a"));
  relay.pass(20);
  const [{ value, detail }] = (await relay.json("/overview")).figures;
  assertEquals(value, "0/s");
  assertMatch(detail, /^1,000 in the last 1m/);
});
