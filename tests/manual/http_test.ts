import { assertEquals } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";

Deno.test("The guide to HTTP runs as written", async () => {
  const printed = await runGuide("guides/http.md", [4222, 8090]);
  const expected = [
    '{"log":"telemetry","offset":1,"duplicate":false}',
    '{"log":"telemetry","offset":2,"duplicate":true}',
    "202",
    '"subject":"sensor.b"',
    "id: 2\ndata: ",
    '{"code":"no_responders"',
  ];
  assertEquals(expected.filter((text) => !printed.includes(text)), [], printed);
});
