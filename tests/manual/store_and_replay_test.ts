import { assert, assertEquals } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";

Deno.test("The guide's readings outlast a SIGKILL, and are replayed", async () => {
  const output = await runGuide("guides/store-and-replay.md", [4222]);
  assert(output.includes('"seq":3'), output);
  const records = [...output.matchAll(/(\d) +\d{4}-\S+ +(sensor\.\w) +(\S+)$/gm)]
    .map(([, ...parts]) => parts.join(" "));
  const [first, second, third] = ["1 sensor.a 21.5", "2 sensor.b 19.0", "3 sensor.a 21.7"];
  // The whole log, the log from offset 3, and the newest of each subject.
  assertEquals(records, [first, second, third, third, third, second], output);
});
