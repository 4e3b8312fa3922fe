// What differs between plain and packed forwarding, so that one test can run in both.
import { natsTest } from "../../../support/nats_server.ts";
import { startUnpack, unpacked } from "./site.ts";

export const PLAIN = {
  name: "plain",
  forward: { packed: false },
  crossesOn: "sensor.>",
  /** At this rate some 2,000 noisy readings cross a second, so a fault can land among them. */
  bitsPerSecond: 4e6,
  startHubSide: () => undefined,
  /** Resolves once all that the hub has confirmed is in its final stream. */
  settled: () => undefined,
};

export const PACKED = {
  name: "packed",
  forward: { packed: true },
  crossesOn: "$SKERRY.PACKED.>",
  bitsPerSecond: 3e5,
  async startHubSide(hub, url = hub.url) {
    const size = hub.nodes.length;
    // As `unpack` would create it, but with a duplicate window too short to hide a repeat.
    await hub.addStream({
      name: "SKERRY_PACKED",
      subjects: [PACKED.crossesOn],
      retention: "workqueue",
      discard: "new",
    });
    return await startUnpack({ url }, ["--replicas", `${size}`]);
  },
  settled: unpacked,
};

export function inBothModes(name, test) {
  for (const mode of [PLAIN, PACKED]) natsTest(`${name} (${mode.name})`, () => test(mode));
}
