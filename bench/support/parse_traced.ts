// Warms up, then parses messages in one way, for a parent that counts V8's trace lines.
import { publishChunk } from "./frames.ts";
import { parseWithCopies, parseWithViews } from "./parsers.ts";

const [way, messages] = Deno.args;
const parse = way === "views" ? parseWithViews : parseWithCopies;
const PER_CHUNK = 400, WARM_UP = 100_000;
const chunk = publishChunk(PER_CHUNK, 128);

for (let done = -WARM_UP; done < Number(messages); done += PER_CHUNK) parse(chunk);
