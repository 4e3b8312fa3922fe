import { RelayError } from "../../mod.ts";
import { utf8Encoder } from "../core/message/text.ts";
import { note } from "./output.ts";

const TICK_MS = 200, TICKS_PER_LINE = 5, STALL_TICKS = 50;
const CLEAR_LINE = "\r\x1b[K";

/** Shows `text()` on standard error: in place on a terminal, and otherwise as a line each second. */
export function showProgress(text: (ticks: number) => string): Disposable {
  const inPlace = Deno.stderr.isTerminal();
  const draw = (line: string): number =>
    Deno.stderr.writeSync(utf8Encoder.encode(CLEAR_LINE + line));
  let ticks = 0;
  function tick(): void {
    const line = text(ticks);
    if (inPlace) draw(line);
    else if (ticks % TICKS_PER_LINE === 0) note(line);
    ticks++;
  }
  tick();
  const timer = setInterval(tick, TICK_MS);
  return {
    [Symbol.dispose](): void {
      clearInterval(timer);
      if (inPlace) draw("");
    },
  };
}

/** Shows how far `work` is. It rejects if `done()` stands still for ten seconds. */
export async function withProgress<T>(
  label: string,
  total: number,
  done: () => number,
  work: Promise<T>,
): Promise<T> {
  const stalled = Promise.withResolvers<never>();
  let last = 0, movedAt = 0;
  using _shown = showProgress((ticks) => {
    if (done() !== last) [last, movedAt] = [done(), ticks];
    const count = `${last.toLocaleString("en")} of ${total.toLocaleString("en")}`;
    if (ticks - movedAt >= STALL_TICKS) {
      const text = `${label} stopped at ${count}. See the server's log`;
      stalled.reject(new RelayError("timeout", text));
    }
    return `${label}: ${count} (${Math.floor(100 * last / total)}%)`;
  });
  return await Promise.race([work, stalled.promise]);
}
