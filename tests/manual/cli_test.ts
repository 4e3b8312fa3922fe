import { assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";

Deno.test("The command line's example stores a message and reads it back", async () => {
  assertMatch(await runGuide("reference/cli.md", [4222]), /sensor\.a +21\.5/);
});
