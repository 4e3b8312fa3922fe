import { runGuide } from "../support/guide.ts";

Deno.test("The example of a memory budget passes the check", async () => {
  await runGuide("reference/memory.md", []);
});
