import { printable, utf8Encoder } from "../core/message/text.ts";

/**
 * Writes to standard output, and blocks while the reader is behind, so that nothing piles up here.
 * A reader that has gone, as `head` does, ends the process quietly, with the exit status so far.
 */
export function writeOut(data: string | Uint8Array): void {
  const bytes = typeof data === "string" ? utf8Encoder.encode(data) : data;
  try {
    for (let at = 0; at < bytes.length;) at += Deno.stdout.writeSync(bytes.subarray(at));
  } catch (error) {
    if (error instanceof Deno.errors.BrokenPipe) Deno.exit();
    throw error;
  }
}

/** Tells the user something on standard error, in one line whatever `text` holds. */
export function note(text: string): void {
  console.error("%s", printable(text));
}

/** Writes a result to standard output, in one line whatever `text` holds. */
export function writeLine(text: string): void {
  writeOut(`${printable(text)}\n`);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
