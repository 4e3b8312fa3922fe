import { linesOf } from "../../src/cli/lines.ts";
import { assertEquals, assertRejects } from "../support/assert.ts";

const encode = (text) => new TextEncoder().encode(text);
const read = (chunks, max) =>
  Array.fromAsync(linesOf(chunks, max), (l) => new TextDecoder().decode(l));

Deno.test("Input gives the same lines wherever it is cut", async () => {
  const input = encode("four\r\n\né\n\r\na\rb\nlast");
  for (let cut = 0; cut <= input.length; cut++) {
    const lines = await read([input.slice(0, cut), input.slice(cut)], 4);
    assertEquals(lines, ["four", "", "é", "", "a\rb", "last"], `cut at ${cut}`);
  }
});

Deno.test("A line over the limit is refused by number, even if it never ends", async () => {
  await assertRejects(() => read([encode("ok\nlarge\n")], 4), Error, "Line 2 ");
  await assertRejects(() => read([encode("large")], 4), Error, "Line 1 ");
  function* unending() {
    for (let i = 0; i < 100; i++) yield encode("x");
    throw new Error("It kept reading");
  }
  await assertRejects(() => read(unending(), 4), Error, "limit of 4 bytes");
});
