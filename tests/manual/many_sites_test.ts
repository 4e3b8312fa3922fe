import { assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";

natsTest("The guide goes from nothing to two shops, an outage and the fleet's page", async () => {
  const output = await runGuide("guides/many-sites.md", [4222, 4223, 4333, 7422, 7423, 8223]);
  assertMatch(output, /2 sites: 1 offline.*\n.*\n✕ south .*\n +north +Healthy/m);
  assertMatch(output, /cmd\.door.*open\n.*cmd\.lights.*on\n3\.90\n/);
  assertMatch(output, /<title>/);
});
