// Features that work alone can lose data where they meet.
import { startHub } from "../services/uplink/forward/hub.ts";
import { startUnpack } from "../services/uplink/forward/site.ts";
import { assert } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { times } from "../support/test_relay.ts";
import { meet } from "./meet.ts";
import { meeting, TAKERS } from "./takers.ts";

/** A site mostly waits for its disk, so several run at once. */
const LANES = 4;

natsTest("Any two takers on one subject each get what every source sent", async (t) => {
  await using hub = await startHub();
  await using _unpack = await startUnpack(hub);
  const names = Object.keys(TAKERS);
  for (const [i, first] of names.entries()) {
    await t.step(`${first}, alone and with each later one`, async () => {
      const seconds = names.slice(i).entries(), failures = [];
      async function lane() {
        for (const [k, second] of seconds) {
          const takers = meeting(TAKERS[first], TAKERS[second]);
          if (!takers) continue;
          await meet(hub, `s${i}-${k}`, takers).catch((error) => {
            failures.push(`With ${second}: ${Deno.inspect(error)}`);
          });
        }
      }
      await Promise.all(times(LANES, lane));
      assert(failures.length === 0, failures.join("\n"));
    });
  }
});
