import { RelayError, startRelay } from "../../mod.ts";
import { checkOptions } from "../../src/relay/options/options.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../support/assert.ts";
import { ROOT, serve, spawn } from "../support/processes.ts";
import { err, RawClient } from "../support/raw_client.ts";
import { times } from "../support/test_relay.ts";

const MIB = 1 << 20;
const SITE = {
  name: "shop",
  dataDir: "unused",
  logs: { a: { subjects: ["a"], forward: true } },
  uplink: { urls: ["nats-leaf://127.0.0.1:1"] },
  rollups: [{ subjects: ["a"], windows: ["1m"] }],
  monitor: { port: 0 },
};

const figuresOf = ({ limits, logs, uplink, rollups }) => [
  limits.maxPending,
  limits.maxTotalPending,
  limits.maxConnections,
  logs.a.duplicateIds,
  uplink.maxPending,
  rollups[0].maxSeries,
];
const planned = (memory, limits = {}) => checkOptions({ ...SITE, limits: { memory, ...limits } });

Deno.test("Defaults follow from the memory budget, and never rise above the usual ones", () => {
  const [small, larger, huge] = ["160MiB", "200MiB", "64GiB"].map((size) =>
    figuresOf(planned(size))
  );
  assert(small.every((figure, i) => figure > 0 && figure < larger[i]), `${small} and ${larger}`);
  assertEquals(huge, figuresOf(planned(undefined)));
});

Deno.test("A limit that is set is kept, and the others make room for it", () => {
  const { limits } = planned("160MiB", { maxTotalPending: "32MiB" });
  assertEquals(limits.maxTotalPending, 32 * MIB);
  assert(limits.maxConnections < planned("160MiB").limits.maxConnections);
  assertEquals(planned("160MiB", { maxPending: "20MiB" }).limits.maxPending, 20 * MIB);
});

Deno.test("A budget that is too small is refused at the start, with the sum", async () => {
  const logs = { a: { subjects: ["a"], duplicateIds: 1_000_000 } };
  const options = { ...SITE, logs, port: 0, limits: { memory: "160MiB" } };
  const { message } = await assertRejects(() => startRelay(options), RelayError);
  assertMatch(
    message,
    /^Option limits.memory: it is too small.* the runtime .* \+ logs.a.duplicateIds 152.6/,
  );
  const neededMiB = Number(/need (\d+)MiB/.exec(message)[1]);
  const sum = message.match(/ \d+\.\d\b/g).reduce((sum, term) => sum + Number(term), 0);
  assert(Math.abs(sum - neededMiB) < 1.5, `${sum} is not ${neededMiB}`);
  checkOptions({ ...options, limits: { memory: `${neededMiB}MiB` } });
});

Deno.test("A client that has all the room for subscriptions gives way to a modest one", async () => {
  await using relay = await serve(["--addr", "127.0.0.1", "--memory", "128MiB"]);
  using hog = await RawClient.connect(relay.port);
  const refusals = await hog.exchange(times(30_000, (i) => `SUB a.${i} ${i}\r\n`).join(""));
  assertEquals(new Set(refusals), new Set([err("Maximum Subscriptions Exceeded")]));
  using _modest = await RawClient.connect(relay.port, "SUB a.b.c.d.e.f.g 1\r\n");
  assertEquals(await hog.rest(), [err("Memory Limit Exceeded")]);
  await relay.logged(/Cut off the client that holds the most memory.*limit="memory"/);
});

Deno.test({
  name: "The process stays within its budget under every abuse, and a good client loses nothing",
  ignore: Deno.build.os !== "linux",
}, async () => {
  await using run = spawn(Deno.execPath(), [
    "run",
    "-A",
    `${ROOT}bench/abuse.ts`,
    "--seconds",
    "8",
  ]);
  assertEquals((await run.status).code, 0, run.stdout + run.stderr);
});
