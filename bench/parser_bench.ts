import { publishChunk } from "./support/frames.ts";
import { parseWithCopies, parseWithViews } from "./support/parsers.ts";

const MESSAGES = 1000;
const WAYS = { "views": parseWithViews, "a copy per message": parseWithCopies };

for (const size of [16, 128, 1024]) {
  const chunk = publishChunk(MESSAGES, size), group = `parse 1,000 messages of ${size} B`;
  for (const [name, parse] of Object.entries(WAYS)) {
    Deno.bench(name, { group, baseline: parse === parseWithViews }, () => {
      if (parse(chunk) !== MESSAGES * size) throw new Error("Messages were missed");
    });
  }
}
