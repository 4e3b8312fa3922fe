/** A two-way stream of bytes. `Deno.TcpConn` is one; TLS, WebSocket and the pipe are made to fit. */
export interface Socket {
  /** Set on the server's side of TLS: the names in the client's verified certificate. */
  readonly certificateNames?: readonly string[];
  /** Set on the server's side of a WebSocket, if the client offered any. */
  readonly subprotocol?: string;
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

/** `socket` with some of its methods replaced. A spread would lose those of a `Deno.Conn`. */
export function withMethods(socket: Socket, changes: Partial<Socket>): Socket {
  return {
    read: (buffer) => socket.read(buffer),
    write: (bytes) => socket.write(bytes),
    closeWrite: () => socket.closeWrite(),
    close: () => socket.close(),
    ...changes,
  };
}

export function closeQuietly(resource: { close(): void }): void {
  try {
    resource.close();
  } catch { /* Already closed. */ }
}
