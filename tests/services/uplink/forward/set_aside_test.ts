// Listing, retrying and dropping what the hub has refused.
import { cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { assertEquals, assertMatch } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { ROOT, skerry } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { PACKED } from "./modes.ts";
import { loseAcknowledgements, startSite } from "./site.ts";

const LARGE = "x".repeat(2000);

const ask = async (site, what, body = {}) =>
  (await site.client.request(`$SKERRY.ADMIN.ASIDE.${what}`, JSON.stringify(body))).json();
const listed = async (site) => (await ask(site, "LIST")).messages;
const act = (site, what, { id }) => ask(site, `${what}.data`, { id: id.split("/")[1] });

async function command(site, ...args) {
  await using run = skerry(["set-aside", ...args, "-s", site.relay.url, "--data", site.dir]);
  return { code: (await run.status).code, out: run.stdout, err: run.stderr };
}

natsTest("The commands list, retry and drop what was set aside, under a prefix", async () => {
  await using hub = await startHub();
  await hub.addStream({ subjects: ["site.a.sensor.>"], max_msg_size: 1000 });
  const options = { forward: { keep: true }, uplink: { prefix: "site.a" } };
  await using site = await startSite(hub, options);
  await site.client.append("sensor.a", LARGE, { headers: { Unit: "K" } });
  await site.client.append("sensor.\u202e", LARGE.repeat(9));
  await until(() => site.stats().setAside === 2);
  const [first, second] = await listed(site);
  const { out } = await command(site, "list");
  assertMatch(out, /^data\/\w+-1 \S+Z site\.a\.sensor\.a 2000 B: .+\ndata\/\w+-2 .+\n$/);
  assertEquals(out.includes("\u202e"), false);

  await hub.jsm.streams.update("S", { max_msg_size: 5000 });
  const retried = await command(site, "retry", "--all");
  assertEquals([retried.code, retried.out], [1, "Delivered 1 message\n"]);
  assertMatch(retried.err, /-2: The hub still refuses it/);
  const [{ header, subject }, ...others] = await hub.messages();
  assertEquals(
    [subject, header.get("Unit"), header.get("Skerry-Time"), header.get("Nats-Msg-Id"), others],
    ["site.a.sensor.a", "K", first.time, `shop:${first.id.slice(5).replace("-", ":")}`, []],
  );
  assertEquals(site.relay.stats().logs.data.messages, 2);

  await site.stop();
  await site.start({ ...options, uplink: { prefix: "site.a", deny: { out: ["sensor.*"] } } });
  assertMatch((await act(site, "RETRY", second)).error.description, /deny\.out withholds it/);
  assertEquals((await command(site, "drop")).code, 1);
  assertEquals((await command(site, "drop", second.id)).out, "Dropped 1 message\n");
  assertEquals(readdirSync(`${site.dir}/set-aside/data`), []);
});

natsTest("A retry whose acknowledgement is lost stores the message once", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msg_size: 1000 });
  await using site = await startSite(hub);
  await site.client.append("sensor.a", LARGE);
  await until(() => site.stats().setAside === 1);
  await hub.jsm.streams.update("S", { max_msg_size: -1 });
  const [message] = await listed(site);
  // The note is saved just before the message starts to cross the slow link.
  site.proxy.limitRate(40_000);
  const answer = act(site, "RETRY", message);
  await until(() => readdirSync(`${site.dir}/set-aside/data`).length === 2);
  await loseAcknowledgements(hub, site.proxy, () => {});
  assertEquals((await answer).error.skerry_code, "connection_lost");
  await site.stop();
  site.proxy.restore();
  await site.start();
  await site.drained();
  assertEquals(await act(site, "RETRY", message), { count: 1 });
  assertEquals([await hub.texts(), await listed(site)], [[LARGE], []]);
});

natsTest("In packed mode, a message that was too large for a parcel can be retried", async () => {
  await using hub = await startHub({ config: "max_payload: 8192" });
  await using _unpack = await PACKED.startHubSide(hub);
  await using site = await startSite(hub, { forward: PACKED.forward });
  const noise = crypto.getRandomValues(new Uint8Array(8050));
  await site.client.append("sensor.a", noise);
  await until(() => site.stats().setAside === 1);
  const [message] = await listed(site);
  assertEquals((await act(site, "RETRY", message)).error.skerry_code, "no_responders");
  await hub.addStream();
  assertEquals(await act(site, "RETRY", message), { count: 1 });
  assertEquals((await hub.messages()).map(({ data }) => data.toHex()), [noise.toHex()]);
});

natsTest("Old, damaged, newer and very many files are each dealt with", async () => {
  await using hub = await startHub();
  await using site = await startSite(hub);
  const folder = `${site.dir}/set-aside/data`;
  mkdirSync(folder, { recursive: true });
  for (let i = 3; i <= 250; i++) {
    cpSync(`${ROOT}tests/golden/set_aside_v${1 + i % 2}.json`, `${folder}/ab-${i}.json`);
  }
  writeFileSync(`${folder}/ab-1.json`, "{");
  writeFileSync(`${folder}/ab-2.json`, '{"version":3}');
  writeFileSync(`${site.dir}/mine.json`, "{}");
  const all = (await command(site, "list", "--json")).out.trim().split("\n").map(JSON.parse);
  assertEquals(all.map(({ id }) => id), Array.from(all, (_, i) => `data/ab-${i + 1}`));
  assertEquals([all.length, all.filter(({ subject }) => subject).length], [250, 248]);
  assertMatch((await act(site, "RETRY", all[0])).error.description, /ab-1.json is damaged/);
  assertEquals(await act(site, "DROP", all[0]), { count: 1 });
  assertMatch(
    (await act(site, "DROP", all[1])).error.description,
    /ab-2.json has format version 3/,
  );
  for (const id of ["../../mine", "ab-1", "", 1, undefined]) {
    assertEquals((await ask(site, "DROP.data", { id })).error.skerry_code, "invalid_options");
  }
  assertEquals((await ask(site, "LIST", { log: "none" })).error.skerry_code, "no_such_log");
  assertEquals([readdirSync(folder).length, readdirSync(site.dir).includes("mine.json")], [
    249,
    true,
  ]);
});
