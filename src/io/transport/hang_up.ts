import { settlesWithin } from "../../core/time/waiting.ts";
import type { Outbox } from "./outbox.ts";
import type { ReadLoop } from "./read_loop.ts";
import { closeQuietly, type Socket } from "./socket.ts";

/** How long a peer may take to accept its last bytes, and then to hang up. */
export const FLUSH_MS = 5000, LINGER_MS = 250;

/**
 * Closes a socket whose input is being discarded, and tells whether the peer took its last bytes.
 * Closing at once would reset a peer that is still sending, which then loses what it was sent.
 */
export async function hangUp(
  socket: Socket,
  outbox: Outbox,
  input: ReadLoop,
  lingerMs: number = LINGER_MS,
): Promise<boolean> {
  const flushed = await settlesWithin(outbox.taken(), FLUSH_MS);
  if (flushed) await settlesWithin(socket.closeWrite().then(() => input.ended), lingerMs);
  closeQuietly(socket);
  return flushed;
}
