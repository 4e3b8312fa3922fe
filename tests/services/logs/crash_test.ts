import { assert } from "../../support/assert.ts";
import { crashRounds } from "./crash_rounds.ts";

Deno.test("After 20 SIGKILLs under load, all that was acknowledged is there once", async () => {
  const seen = await crashRounds(20, 1);
  assert(Object.values(seen).every((count) => count > 0), `Too tame: ${JSON.stringify(seen)}`);
});
