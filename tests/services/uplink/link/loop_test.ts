import { assertEquals, assertMatch } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { freePort } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { leafUrl, reach, World } from "./hub.ts";

const RELAYS = 5;
/** In one round of six no relay's marker gets round, so these fail less than once in a billion. */
const MAX_ROUNDS = 12;

/**
 * Makes two servers each other's leaf, and returns the links of the relays that this takes down.
 * The markers go round in a random order, and a server breaks the circle on meeting its own.
 */
async function closeCircle() {
  await using world = new World();
  const remote = (port) => `remotes: [{ url: "${leafUrl(port)}" }]`, leafPort = freePort();
  const hub = await world.hub({ leaf: remote(leafPort) }), centre = await world.client(hub);
  const sites = [];
  while (sites.length < RELAYS) {
    const relay = await world.relay(hub), edge = await world.client(relay);
    await reach(centre, edge);
    sites.push({ relay, edge });
  }
  const other = await world.hub({ leafPort, leaf: remote(hub.leafPort) });
  await Promise.any([hub, other].map((server) => server.logged(/Loop detected/)));
  // A message from the hub follows any marker that it has passed on.
  for (const { relay, edge } of sites) {
    let arrived = false;
    edge.subscribe("after", { callback: () => arrived = true });
    await until(() => arrived || relay.link().state === "down" || centre.publish("after"));
  }
  return sites.map(({ relay }) => relay.link()).filter(({ state }) => state === "down");
}

natsTest(
  "A relay whose marker comes back round a circle of servers leaves, and says why",
  async () => {
    let down = [];
    for (let round = 0; round < MAX_ROUNDS && down.length === 0; round++) {
      down = await closeCircle();
    }
    assertMatch(down[0]?.lastError ?? "No link went down", /^Loop detected/);
    for (const link of down) assertEquals([link.lastError, link.connects], [down[0].lastError, 1]);
  },
);
