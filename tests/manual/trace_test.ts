import { assertEquals } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { ROOT } from "../support/processes.ts";

Deno.test("The guide to tracing prints the answers that it shows", async () => {
  const page = await Deno.readTextFile(`${ROOT}docs/guides/trace.md`);
  const shown = [...page.matchAll(/^```text\n([^]*?)^```/gm)].map(([, block]) => block).join("");
  assertEquals(await runGuide("guides/trace.md", [4222, 1883]), shown);
});
