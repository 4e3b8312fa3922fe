import { connect } from "@nats-io/transport-node";
import { startHub } from "../services/uplink/forward/hub.ts";
import { inBothModes, PLAIN } from "../services/uplink/forward/modes.ts";
import { setAside } from "../services/uplink/forward/parcels.ts";
import { startSite, startUnpack, unpacked } from "../services/uplink/forward/site.ts";
import { answer, gather } from "../services/uplink/link/hub.ts";
import { assertEquals, assertMatch, assertStringIncludes } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";
import { ROOT } from "../support/processes.ts";
import { until } from "../support/wait.ts";

const ALL_SITES = { subjects: ["site.*.sensor.>", "sensor.all", "clock"] };
const stored = async (hub, stream) =>
  (await hub.messages(stream)).map((each) => `${each.subject} ${each.string()}`);

natsTest("The example sends a message from the site to the hub", async () => {
  assertMatch(await runGuide("reference/uplink.md", [4222, 4333, 7422]), /door.*open/);
});

inBothModes("The documented permissions confine a site to its prefix", async (mode) => {
  const page = await Deno.readTextFile(`${ROOT}docs/reference/uplink.md`);
  const [config] = /^# sites\.conf\n[^`]*/m.exec(page), [, allow] = /--allow '(.*)'/.exec(page);
  await using hub = await startHub({ config, login: { user: "office", pass: "secret" } });
  await hub.addStream({ name: "SENSORS", ...ALL_SITES });
  const url = hub.url.replace("//", "//office:secret@");
  await using _unpack = await startUnpack({ url }, ["--allow", allow]);
  const as = (name, prefix) => ({
    name,
    forward: mode.forward,
    uplink: { user: "shop-17", password: "secret-17", prefix, shared: ["news.>"] },
  });
  const atHub = gather(hub.nc, "site.shop-17.live"), news = gather(hub.nc, "news.up"), heard = [];
  answer(hub.nc, "site.*.price", "9");
  const atOther = gather(hub.nc, "site.shop-18.live");
  await hub.nc.flush();
  await using site = await startSite(hub, as("shop-17", "site.shop-17"));
  async function exercise(prefix) {
    for (const filter of ["cmd", "cmds.*", "news.down"]) {
      site.client.subscribe(filter, (message) => heard.push(message.text()));
    }
    await site.drained();
    site.client.publish("live", "up");
    site.client.publish("news.up", "forged");
    await site.client.append("sensor.t", "1");
    await site.client.request("$JS.API.STREAM.NAMES", "");
    await site.drained();
    await unpacked(hub);
    for (const subject of ["cmd", "cmds.a"]) hub.nc.publish(`${prefix}.${subject}`, prefix);
    hub.nc.publish("news.down", `news for ${prefix}`);
    await until(() => heard.includes(`news for ${prefix}`));
  }
  await exercise("site.shop-17");
  assertEquals((await site.client.request("price", "")).text(), "9");
  site.client.subscribe("state", (message) => message.respond("open"));
  await site.client.request("price", "");
  assertEquals((await hub.nc.request("site.shop-17.state")).string(), "open");
  const wide = answer(hub.nc, "site.*.>", "wide");
  await until(() => site.client.request("other", "").catch(() => false));
  wide.unsubscribe();

  await site.stop();
  await site.start(as("shop-17", "site.shop-18"));
  await exercise("site.shop-18");
  const refused = mode === PLAIN ? site.stats().setAside : (await setAside(hub)).length;
  assertEquals([await stored(hub, "SENSORS"), refused], [["site.shop-17.sensor.t 1"], 1]);
  assertEquals([...atHub, ...atOther, ...news], ["site.shop-17.live up"]);
  assertEquals(heard.filter((text) => !text.startsWith("news")), ["site.shop-17", "site.shop-17"]);

  // The relay holds back by itself, so a stock client shows that the hub refuses too.
  const stock = await connect({ servers: hub.url, user: "shop-17", pass: "secret-17" });
  try {
    for (const subject of ["site.shop-18.price", "$SKERRY.PACKED.shop-18.0"]) {
      const outcome = await stock.request(subject).then(() => "answered", String);
      assertStringIncludes(outcome, "Permissions Violation");
    }
  } finally {
    await stock.close();
  }
});
