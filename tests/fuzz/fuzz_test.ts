import { assert } from "../support/assert.ts";
import { fuzz, TARGETS } from "./fuzz.ts";

for (const name of Object.keys(TARGETS)) {
  Deno.test(`The ${name} parser gives a right result or a clear error for mutated input`, async () => {
    const { accepted, refused } = await fuzz(name, { seed: 1, inputs: 4000 });
    assert(Math.min(accepted, refused) > 200, `Only ${accepted} accepted, and ${refused} refused`);
  });
}
