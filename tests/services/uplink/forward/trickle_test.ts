// What one reading at a time costs on the link, both ways together.
import { randomBytes } from "node:crypto";
import { assert, assertEquals } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { keepParcels } from "./parcels.ts";
import { startSite } from "./site.ts";

const READINGS = 20;
/** Random bytes do not shrink, which is the worst case for a parcel. */
const CASES = [
  { size: 0 },
  { size: 4 },
  { size: 60 },
  { size: 200 },
  { size: 2000 },
  { size: 20_000 },
  { size: 4, headers: { Unit: "C" } },
  { size: 2000, headers: { Unit: "C" } },
  { size: 4, headers: { "Nats-Expected-Stream": "data" } },
];

async function costs(hub, { name, subject }, packed) {
  await using site = await startSite(hub, { name, forward: { packed } });
  const total = () => site.proxy.bytes.up + site.proxy.bytes.down, each = [];
  async function send({ size, headers }) {
    const before = total(), { forwarded } = site.stats();
    site.client.publish(subject, randomBytes(size), { headers });
    await until(() => site.stats().forwarded > forwarded);
    return total() - before;
  }
  for (const reading of CASES) {
    const bytes = [];
    for (let i = 0; i < READINGS; i++) bytes.push(await send(reading));
    // The median leaves out the search for the stream, and the pings that fall where they may.
    each.push(bytes.sort((a, b) => a - b)[READINGS / 2]);
  }
  return each;
}

for (
  const names of [
    { name: "a", stream: "S", subject: "sensor.a" },
    { name: "shop-17", stream: "SENSORS", subject: "sensor.freezer.temp" },
    { name: "n".repeat(64), stream: "S".repeat(32), subject: `sensor.${"x".repeat(200)}` },
  ]
) {
  natsTest(`A packed trickle costs no more than a plain one into ${names.stream}`, async () => {
    await using hub = await startHub();
    await hub.addStream({ name: names.stream });
    await keepParcels(hub);
    const plain = await costs(hub, names, false), packed = await costs(hub, names, true);
    assertEquals(await hub.count("SKERRY_PACKED"), CASES.length * READINGS);
    assert(packed.every((bytes, i) => bytes <= plain[i]), `packed ${packed}, plain ${plain}`);
  });
}
