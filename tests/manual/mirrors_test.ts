import { listen, startScene } from "../services/uplink/mirror/harness.ts";
import { assertEquals, assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";
import { ROOT } from "../support/processes.ts";
import { until } from "../support/wait.ts";

natsTest("The example reads a mirrored key after the hub has stopped", async () => {
  assertMatch(await runGuide("reference/mirrors.md", [4222, 4333, 7422]), /3\.50\s*$/);
});

natsTest("The manual's permissions let a site mirror its own commands and no others", async () => {
  const [permissions] = /^permissions {[^]*?^}/m.exec(
    await Deno.readTextFile(`${ROOT}docs/reference/mirrors.md`),
  );
  const config = `accounts { SHOPS { jetstream: enabled, users: [
    { user: office, password: secret }, { user: shop-17, password: secret, ${permissions} }
  ] } }`;
  await using scene = await startScene({ config, login: { user: "office", pass: "secret" } });
  const { js, jsm } = scene.office,
    uplink = { user: "shop-17", password: "secret", prefix: "site.shop-17" };
  const mirrorOf = (shop) => [{ stream: "CMD", subjects: [`site.${shop}.cmd.>`], publish: true }];
  {
    await using site = await scene.start(mirrorOf("shop-17"), { uplink });
    const heard = await listen(site, "cmd.>");
    await until(() => site.mirror().state === "waiting");
    await jsm.streams.add({ name: "CMD", subjects: ["site.*.cmd.>"] });
    for (const shop of ["shop-4", "shop-17"]) await js.publish(`site.${shop}.cmd.open`, shop);
    await until(() => heard.length > 0);
    assertEquals([heard, site.relay.stats().uplink.connects], [["cmd.open shop-17"], 1]);
  }
  await using site = await scene.start(mirrorOf("shop-4"), { uplink });
  assertMatch(await until(() => site.mirror().problem), /not take requests on .*CONSUMER\.CREATE/);
  assertEquals(site.mirror().copied, 0);
});
