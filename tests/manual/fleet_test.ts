import { fleet, listed, startSite } from "../hub/fleet/harness.ts";
import { startHub } from "../services/uplink/forward/hub.ts";
import { assertEquals, assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";
import { ROOT } from "../support/processes.ts";

const states = (sites) => sites.map(({ name, online, stopped }) => [name, online, stopped]);

natsTest("The example lists its one site as healthy", async () => {
  assertMatch(await runGuide("reference/fleet.md", [4222, 4333, 7422]), /shop-1 +Healthy/);
});

natsTest("The permissions in the docs are enough for a site and for skerry fleet", async () => {
  const [ofSite, ofFleet] = Deno.readTextFileSync(`${ROOT}docs/reference/fleet.md`)
    .match(/^permissions \{[^]*?^\}/gm);
  await using hub = await startHub({
    config: `authorization { users: [{ user: admin, password: p }
      { user: shop, password: p, ${ofSite} }
      { user: fleet, password: p, ${ofFleet} }] }`,
    login: { user: "admin", pass: "p" },
  });
  const url = hub.url.replace("//", "//fleet:p@");
  await using site = await startSite("shop-17", hub.leafPort, {
    uplink: { user: "shop", password: "p" },
  });
  assertEquals(states(await listed(url)), [["shop-17", true, false]]);
  await site.relay.close();
  assertEquals(states(await listed(url)), [["shop-17", false, true]]);
  assertEquals((await fleet(url, "--forget", "shop-17")).code, 0);
});
