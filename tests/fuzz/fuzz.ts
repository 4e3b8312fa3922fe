import { FROM_CLIENT, FROM_HUB, FROM_SERVER } from "../../src/protocols/nats/wire/dialect.ts";
import { parseConnect } from "../../src/protocols/nats/wire/handshake.ts";
import { parseHubInfo } from "../../src/services/uplink/link/hub_info.ts";
import { assert } from "../support/assert.ts";
import { seededRandom } from "../support/random.ts";
import { envelopeTarget } from "./envelope.ts";
import { CLIENT_FRAMES, HUB_FRAMES, SERVER_FRAMES } from "./frames.ts";
import { mqttTarget } from "./mqtt.ts";
import { RECEIVED_TARGETS } from "./received/targets.ts";
import { rollupValuesTarget } from "./rollup_values.ts";
import { segmentTarget } from "./segment.ts";
import { STORED_TARGETS } from "./stored/targets.ts";
import { wireTarget } from "./wire.ts";

/** Each makes an input, and checks it: that throws, or gives "accepted" or "refused". */
export const TARGETS = {
  client: wireTarget(FROM_CLIENT, CLIENT_FRAMES, { CONNECT: parseConnect }),
  leaf: wireTarget(FROM_HUB, HUB_FRAMES, { INFO: parseHubInfo }),
  server: wireTarget(FROM_SERVER, SERVER_FRAMES, {}),
  mqtt: mqttTarget,
  envelope: envelopeTarget,
  segment: segmentTarget,
  rollup: rollupValuesTarget,
  ...RECEIVED_TARGETS,
  ...STORED_TARGETS,
};

/** Far above any honest cost, even on a busy machine. They catch a runaway, not a slow parser. */
const MAX_INPUT_MS = 5000, MAX_GROWTH_MIB = 256;

/** An input depends only on `seed` and its number, so that one can be run again alone. */
export async function fuzz(name, { seed, inputs, from = 0 }) {
  const { generate, check } = TARGETS[name], startRss = Deno.memoryUsage().rss;
  const result = { accepted: 0, refused: 0, slowestMs: 0, growthMiB: 0 };
  for (let number = from; number < from + inputs; number++) {
    const random = seededRandom(seed, number), input = generate(random), start = performance.now();
    try {
      result[await check(input, random)]++;
      result.slowestMs = Math.max(result.slowestMs, Math.round(performance.now() - start));
      assert(result.slowestMs <= MAX_INPUT_MS, `It took ${result.slowestMs} ms`);
    } catch (cause) {
      const again = `deno task fuzz ${name} --seed ${seed} --from ${number} --inputs 1`;
      throw new Error(`Failed on ${JSON.stringify(input.slice(0, 600))}\n${again}`, { cause });
    }
    if (number % 500 > 0) continue;
    // Native objects, such as zlib's, are freed only on a turn of the event loop.
    await new Promise((resolve) => setTimeout(resolve));
    const growthMiB = Math.round((Deno.memoryUsage().rss - startRss) / 2 ** 20);
    result.growthMiB = Math.max(result.growthMiB, growthMiB);
    assert(growthMiB <= MAX_GROWTH_MIB, `Memory had grown by ${growthMiB} MiB at input ${number}`);
  }
  return result;
}
