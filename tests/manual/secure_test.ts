import { assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";

Deno.test("The guide to security admits its users, limits one, and replaces a token", async () => {
  const output = await runGuide("guides/secure.md", [4222]);
  assertMatch(output, /may not open the door\n[^]*sensor\.temp +21\.5\n[^]*old token is refused/);
});
