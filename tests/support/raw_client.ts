// A client that shares no code with the relay and shows exact bytes, one to a character.
import { Buffer } from "node:buffer";

const PATIENCE_MS = 30_000;

/** It reads only when asked to, so one that is left alone is a frozen subscriber. */
export class RawClient implements Disposable {
  info: Record<string, unknown> = {};
  readonly #conn: Deno.TcpConn;
  readonly #chunk = new Uint8Array(64 << 10);
  #unread = Buffer.alloc(0);

  private constructor(conn: Deno.TcpConn) {
    this.#conn = conn;
  }

  /** Dials 127.0.0.1 and reads INFO. */
  static async open(port: number): Promise<RawClient> {
    const conn = await Deno.connect({ hostname: "127.0.0.1", port });
    conn.setNoDelay(true);
    const client = new RawClient(conn);
    client.info = JSON.parse((await client.next())!.slice("INFO ".length));
    return client;
  }

  /** Opens, sends CONNECT and then `commands`, and waits until they have taken effect. */
  static async connect(port: number, commands = "", options: object = {}): Promise<RawClient> {
    const client = await RawClient.open(port);
    const json = JSON.stringify({ verbose: false, pedantic: false, headers: true, ...options });
    const answers = await client.exchange(`CONNECT ${json}\r\n${commands}`);
    if (answers.length === 0) return client;
    client.close();
    throw new Error(`The server answered ${answers.join("")}`);
  }

  async send(data: string | Uint8Array): Promise<void> {
    const bytes = typeof data === "string" ? Buffer.from(data, "latin1") : data;
    for (let at = 0; at < bytes.length;) at += await this.#conn.write(bytes.subarray(at));
  }

  /** The next line, with its body if it is a message, or undefined once the server has hung up. */
  async next(): Promise<string | undefined> {
    while (true) {
      const lineEnd = this.#unread.indexOf(10) + 1;
      const line = this.#unread.toString("latin1", 0, lineEnd);
      const size = /^H?MSG .* (\d+)\r\n$/s.exec(line)?.[1];
      const end = size === undefined ? lineEnd : lineEnd + Number(size) + 2;
      if (lineEnd > 0 && end <= this.#unread.length) return this.#take(end);
      if (await this.#fill(Math.max(end, this.#unread.length + 1))) continue;
      return this.#unread.length > 0 ? this.#take(this.#unread.length) : undefined;
    }
  }

  /** Sends `data` and a PING, and gives the frames before the PONG. A hang-up ends the list too. */
  async exchange(data: string = ""): Promise<string[]> {
    await this.send(`${data}PING\r\n`).catch(() => {/* The reading shows what happened. */});
    return this.until("PONG\r\n");
  }

  /** The frames before `last`, or before the server hangs up. The server's PINGs are left out. */
  async until(last?: string): Promise<string[]> {
    const frames: string[] = [];
    for (let frame; (frame = await this.next()) !== undefined && frame !== last;) {
      if (frame !== "PING\r\n") frames.push(frame);
    }
    return frames;
  }

  /** Every frame until the server hangs up. */
  rest(): Promise<string[]> {
    return this.until();
  }

  closeWrite(): Promise<void> {
    return this.#conn.closeWrite();
  }

  close(): void {
    try {
      this.#conn.close();
    } catch { /* Already closed. */ }
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #take(count: number): string {
    const frame = this.#unread.toString("latin1", 0, count);
    this.#unread = this.#unread.subarray(count);
    return frame;
  }

  /** Reads until `wanted` bytes are unread. False means that the input ended first. */
  async #fill(wanted: number): Promise<boolean> {
    const parts = [this.#unread];
    let length = this.#unread.length, timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      this.close();
    }, PATIENCE_MS);
    while (length < wanted) {
      const count = await this.#conn.read(this.#chunk).catch(() => null);
      if (count === null) break;
      parts.push(Buffer.from(this.#chunk.subarray(0, count)));
      length += count;
    }
    clearTimeout(timer);
    if (timedOut) throw new Error(`The server sent nothing for ${PATIENCE_MS} ms`);
    this.#unread = Buffer.concat(parts);
    return length >= wanted;
  }
}

export function pub(subject: string, payload: string): string {
  return `PUB ${subject} ${payload.length}\r\n${payload}\r\n`;
}

export function msg(subject: string, sid: string | number, payload: string): string {
  return `MSG ${subject} ${sid} ${payload.length}\r\n${payload}\r\n`;
}

export function err(text: string): string {
  return `-ERR '${text}'\r\n`;
}
