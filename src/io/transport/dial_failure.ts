import { closeQuietly } from "./socket.ts";

/** A failure that lasts until somebody changes something. Its message says what. */
export class DialFailure extends Error {}

export class NotNats extends DialFailure {
  constructor() {
    super("what answers here is no NATS server");
  }
}

/** Deno keeps such a socket until the peer hangs up, so each further attempt may cost another. */
export class TlsStall extends DialFailure {
  constructor() {
    super(
      "No answer in the TLS handshake. Check the server, and that the network carries large packets",
    );
  }
}

/** The server did not prove a pinned certificate. It may have one that a pinned one issued. */
export class NotPinned extends Error {}

/** Runs one step of dialling. If it fails, or `signal` aborts meanwhile, `socket` is closed. */
export async function closeOnFailure<T>(
  socket: { close(): void },
  signal: AbortSignal,
  step: () => Promise<T>,
): Promise<T> {
  const hangUp = (): void => closeQuietly(socket);
  signal.addEventListener("abort", hangUp);
  try {
    signal.throwIfAborted();
    return await step();
  } catch (error) {
    hangUp();
    throw error;
  } finally {
    signal.removeEventListener("abort", hangUp);
  }
}
