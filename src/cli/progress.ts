import { RelayError } from "../../mod.ts";
import { utf8Encoder } from "../core/message/text.ts";
import { note } from "./output.ts";

const TICK_MS = 200, TICKS_PER_LINE = 5, STALL_TICKS = 50;
const CLEAR_LINE = "\r\x1b[K";

/**
 * Shows on standard error how far `work` is: in place on a terminal, and otherwise as a line each
 * second. It rejects if `done()` stands still for ten seconds.
 */
export async function withProgress<T>(
  label: string,
  total: number,
  done: () => number,
  work: Promise<T>,
): Promise<T> {
  const inPlace = Deno.stderr.isTerminal(), stalled = Promise.withResolvers<never>();
  const draw = (text: string): number =>
    Deno.stderr.writeSync(utf8Encoder.encode(CLEAR_LINE + text));
  let ticks = 0, last = 0, movedAt = 0;
  function tick(): void {
    if (done() !== last) [last, movedAt] = [done(), ticks];
    const count = `${last.toLocaleString("en")} of ${total.toLocaleString("en")}`;
    const text = `${label}: ${count} (${Math.floor(100 * last / total)}%)`;
    if (inPlace) draw(text);
    else if (ticks % TICKS_PER_LINE === 0) note(text);
    if (ticks++ - movedAt < STALL_TICKS) return;
    stalled.reject(new RelayError("timeout", `${label} stopped at ${count}. See the server's log`));
  }
  tick();
  const timer = setInterval(tick, TICK_MS);
  try {
    return await Promise.race([work, stalled.promise]);
  } finally {
    clearInterval(timer);
    if (inPlace) draw("");
  }
}
