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

export function closeQuietly(resource: { close(): void }): void {
  try {
    resource.close();
  } catch { /* Already closed. */ }
}

/** Lets timers and other sockets have their turn. */
export function yieldToEventLoop(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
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
