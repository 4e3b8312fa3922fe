// A real process whose wall clock is moved by Debian's faketime.
import { globSync } from "node:fs";
import { connect } from "../../mod.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { CLI, freePort, ROOT, spawn, started, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";

const [LIBRARY] = globSync("/usr/lib/*/faketime/libfaketimeMT.so.1");
const DAY_S = 86_400, SLACK_MS = 60_000;
const WRONG = {
  "14 days behind": -14 * DAY_S,
  "in 1970": 1000 - Math.floor(Date.now() / 1000),
  "2 years ahead": 730 * DAY_S,
};
const PERMISSIONS = { "all permissions": ["-A"], "few permissions": ["-RWNES"] };

async function box(permissions) {
  const dir = await tempDir(), timeFile = `${dir.path}/time`, monitorPort = freePort();
  const config = {
    name: "box",
    hostname: "127.0.0.1",
    port: 0,
    dataDir: `${dir.path}/data`,
    monitor: { hostname: "127.0.0.1", port: monitorPort },
    uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`] },
    logs: { data: { subjects: ["sensor.>"], maxAge: "7d", forward: true } },
    rollups: [{ subjects: ["sensor.>"], windows: ["200ms"], grace: 0 }],
  };
  await Deno.writeTextFile(`${dir.path}/config.json`, JSON.stringify(config));
  const env = {
    LD_PRELOAD: LIBRARY,
    FAKETIME_TIMESTAMP_FILE: timeFile,
    FAKETIME_NO_CACHE: "1",
    DONT_FAKE_MONOTONIC: "1",
  };
  let run;
  const self = {
    client: undefined,
    async setClock(seconds) {
      await Deno.writeTextFile(`${timeFile}.new`, `${seconds < 0 ? "" : "+"}${seconds}`);
      await Deno.rename(`${timeFile}.new`, timeFile);
    },
    async start() {
      const args = ["run", ...permissions, CLI, "serve", "--config", `${dir.path}/config.json`];
      run = spawn(Deno.execPath(), args, { env });
      self.client = await connect((await started(run, /Listening url="(nats:[^"]+)"/))[1]);
    },
    async stop() {
      await self.client?.close();
      await run?.stop();
    },
    async metric(name) {
      const text = await (await fetch(`http://127.0.0.1:${monitorPort}/metrics`)).text();
      return Number(new RegExp(`^skerry_${name}\\S* (\\S+)`, "m").exec(text)[1]);
    },
    async [Symbol.asyncDispose]() {
      await self.stop();
      await dir[Symbol.asyncDispose]();
    },
  };
  return self;
}

const needsFaketime = { ignore: !LIBRARY && !Deno.env.get("CI") };

Deno.test(
  "deno run server works on a box that boots in 1970 (faketime)",
  needsFaketime,
  async () => {
    const env = { LD_PRELOAD: LIBRARY, FAKETIME: `${WRONG["in 1970"]}`, DONT_FAKE_MONOTONIC: "1" };
    await using run = spawn(Deno.execPath(), ["run", "server", "--check"], { cwd: ROOT, env });
    assertEquals((await run.status).code, 0, run.stderr);
  },
);

const isNow = (time) => Math.abs(Date.now() - time) < SLACK_MS;

for (const [wrong, seconds] of Object.entries(WRONG)) {
  for (const [granted, permissions] of Object.entries(PERMISSIONS)) {
    Deno.test({
      name: `A box that boots ${wrong} keeps its backlog, ids and times (${granted}, faketime)`,
      ...needsFaketime,
    }, async () => {
      await using site = await box(permissions);
      await site.setClock(0);
      await site.start();
      await site.client.append("sensor.a", "1");
      await site.stop();

      await site.setClock(seconds);
      await site.start();
      assert(!isNow(1000 * await site.metric("start_timestamp")), "the clock was not moved");
      await site.client.append("sensor.a", "2", { id: "two" });
      await site.setClock(0);

      for (const isRestarted of [false, true]) {
        if (isRestarted) await site.stop().then(site.start);
        const summaries = [];
        site.client.subscribe("rollup.>", (message) => summaries.push(message.json()));
        await until(async () => {
          site.client.publish("sensor.b", "3");
          await site.client.flush();
          return summaries.some(({ end }) => isNow(Date.parse(end)));
        }, "a summary of the present");
        const from = new Date(Date.now() - SLACK_MS);
        const records = await Array.fromAsync(site.client.log("data").replay({ from }));
        assertEquals(records.slice(0, 2).map((record) => record.text()), ["1", "2"]);
        assert(records.every(({ time }) => isNow(time)));
        assertEquals(await site.metric("log_dropped"), 0);
        assert(isNow(1000 * await site.metric("uplink_changed_timestamp")));
        assert(isNow(1000 * await site.metric("start_timestamp")));
        // With no uptime to go by, a clock that is ahead at the start looks like downtime.
        if (seconds < 0 || granted === "all permissions") {
          assert(await site.metric("forward_oldest_age") < SLACK_MS / 1000);
        }
        assert((await site.client.append("sensor.a", "2", { id: "two" })).duplicate);
      }
    });
  }
}
