/** A two-way stream of bytes. `Deno.TcpConn` is one; TLS, WebSocket and the pipe are made to fit. */
export interface Socket {
  /** Fills part of `buffer`, and gives the count, or null at the end of input. */
  read(buffer: Uint8Array): Promise<number | null>;
  /** May take only some of `bytes`, which it borrows until it resolves with the count. */
  write(bytes: Uint8Array): Promise<number>;
  closeWrite(): Promise<void>;
  /** Ends a pending read or write too. It may throw if called twice. */
  close(): void;
}

export async function writeAll(socket: Socket, bytes: Uint8Array): Promise<void> {
  while (bytes.length > 0) bytes = bytes.subarray(await socket.write(bytes));
}

export function closeQuietly(resource: { close(): void }): void {
  try {
    resource.close();
  } catch { /* Already closed. */ }
}

/** While it has work, Deno asks the system which sockets are ready only once in this many turns. */
const TURNS_PER_POLL = 61;
/** After this long, the turns up to the next poll are taken at once, which costs about 0.2 ms. */
const MAX_UNPOLLED_MS = 4;

let turns = 0, firstTurnAt = 0, yielding: Promise<void> | undefined;

/** Lets timers and other sockets have their turn. */
export function yieldToEventLoop(): Promise<void> {
  return yielding ??= takeTurns();
}

async function takeTurns(): Promise<void> {
  if (turns === 0) firstTurnAt = performance.now();
  do {
    await new Promise((resolve) => setImmediate(resolve));
    turns = (turns + 1) % TURNS_PER_POLL;
  } while (turns > 0 && performance.now() - firstTurnAt > MAX_UNPOLLED_MS);
  yielding = undefined;
}

/** Whether `promise` settles within `ms`. It leaves no timer behind. */
export async function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  const { promise: outcome, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, ms, false);
  promise.then(() => resolve(true), () => resolve(true));
  const settled = await outcome;
  clearTimeout(timer);
  return settled;
}
