import { assert } from "../../support/assert.ts";
import { killRounds, powerCutRounds } from "./crash_rounds.ts";

Deno.test("Through 24 power cuts and full disks, streams, consumers and buckets keep their word", async () => {
  assert(await powerCutRounds(24, 1) > 5000);
});

Deno.test("Through 10 SIGKILLs under load, streams, consumers and buckets keep their word", async () => {
  assert(await killRounds(10, 1) > 1000);
});
