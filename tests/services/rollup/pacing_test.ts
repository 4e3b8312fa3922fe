import { INTERNAL } from "../../../src/core/registry/origin.ts";
import { yieldToEventLoop } from "../../../src/core/time/waiting.ts";
import { RollupService } from "../../../src/services/rollup/service.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { tapOf } from "../../support/broker.ts";
import { until } from "../../support/wait.ts";
import { SECOND, surroundings, toRules } from "./harness.ts";

const SERIES = 3000;

/** Many series with an open window each. Their publisher notes what it is asked to wait for. */
async function crowd(more = {}) {
  const site = surroundings(), holds = new Set();
  const rules = toRules([{ subjects: ["s.>"], windows: ["100ms"], idle: "1h", ...more }]);
  const service = await RollupService.start({ ...site, rules });
  const origin = { ...INTERNAL, hold: (released) => holds.add(released) };
  function publishAll() {
    for (let i = 0; i < SERIES; i++) site.publish(`s.${i}`, "1", origin);
  }
  publishAll();
  await Promise.all(holds);
  holds.clear();
  return { ...site, holds, publishAll, [Symbol.asyncDispose]: () => service.close() };
}

async function assertSmallSteps({ summaries }, total) {
  const deadline = performance.now() + 30_000;
  for (let seen = 0; seen < total; seen = summaries.length) {
    assert(performance.now() < deadline, `only ${seen} summaries came`);
    await yieldToEventLoop();
    assert(summaries.length - seen <= 400, `${summaries.length - seen} came in one turn`);
  }
}

Deno.test("The timer closes many windows a few in each turn of the event loop", async () => {
  await using site = await crowd();
  site.pass(SECOND);
  await assertSmallSteps(site, SERIES);
});

Deno.test("A burst of readings closes them a few at a time too, and in order", async () => {
  await using site = await crowd();
  for (let round = 0; round < 2; round++) {
    site.pass(SECOND);
    site.publishAll();
  }
  assertEquals(site.holds.size, 1);
  const publishedAtRelease = Promise.all(site.holds).then(() => site.summaries.length);
  site.pass(SECOND);
  await assertSmallSteps(site, 3 * SERIES);
  assert(await publishedAtRelease >= 2 * SERIES, "the publisher waits for its summaries");
  const starts = site.summaries.map(({ start }) => start);
  assertEquals(starts, starts.toSorted());
});

Deno.test("A publisher whose decoded readings close many windows waits for them", async () => {
  await using site = await crowd({ decode: () => 1 });
  site.pass(SECOND);
  site.publishAll();
  await Promise.resolve();
  site.publishAll();
  await Promise.all(site.holds);
  assertEquals(site.summaries.length, SERIES);
});

Deno.test("Summaries wait for a subscriber that is behind", async () => {
  await using site = await crowd();
  const caughtUp = Promise.withResolvers();
  let behind = true;
  const deliver = (_, origin) => void (behind && origin.hold(caughtUp.promise));
  site.broker.registry.tap(tapOf(["rollup.>"], deliver));
  site.pass(SECOND);
  await until(() => site.summaries.length > 0);
  for (let turn = 0; turn < 100; turn++) await yieldToEventLoop();
  const published = site.summaries.length;
  behind = false;
  caughtUp.resolve();
  assertEquals(published, 1);
  await until(() => site.summaries.length === SERIES);
});
