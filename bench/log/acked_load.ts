// Acknowledged publishes over a bare socket, so that both servers meet the same light client.
import { Buffer } from "node:buffer";
import { HOSTNAME } from "../support/servers.ts";
import { PAYLOAD_BYTES, readings } from "./support.ts";

const TOKEN_DIGITS = 10;

/** Keeps `inFlight` publishes going, each with a reply subject of its own. Returns acks a second. */
export async function ackedRate(port: number, inFlight: number, seconds: number): Promise<number> {
  using conn = await Deno.connect({ hostname: HOSTNAME, port });
  conn.setNoDelay(true);
  const write = async (bytes: Uint8Array): Promise<void> => {
    for (let at = 0; at < bytes.length;) at += await conn.write(bytes.subarray(at));
  };
  await write(Buffer.from('CONNECT {"verbose":false,"pedantic":false}\r\nSUB _INBOX.b.* 1\r\n'));

  const head = "PUB load.a _INBOX.b.", tail = `${"0".repeat(TOKEN_DIGITS)} ${PAYLOAD_BYTES}\r\n`;
  const frames = Buffer.concat(
    readings(inFlight).flatMap((body) => [Buffer.from(head + tail), body, Buffer.from("\r\n")]),
  );
  const frameBytes = frames.length / inFlight, input = Buffer.alloc(1 << 18);
  let sent = 0, acked = 0, rest = "";
  const publish = (count: number): Promise<void> => {
    for (let i = 0; i < count; i++) {
      let at = i * frameBytes + head.length + TOKEN_DIGITS;
      for (let n = ++sent; n > 0; n = Math.floor(n / 10)) frames[--at] = 48 + n % 10;
    }
    return write(frames.subarray(0, count * frameBytes));
  };

  const start = performance.now(), deadline = start + 1000 * seconds;
  const watchdog = setTimeout(() => conn.close(), 1000 * seconds + 20_000);
  await publish(inFlight);
  while (acked < sent) {
    const count = await conn.read(input);
    if (count === null) throw new Error("The server hung up");
    const all = rest + input.toString("latin1", 0, count), end = all.lastIndexOf("\n") + 1;
    const text = all.slice(0, end);
    rest = all.slice(end);
    if (text.includes('"error"') || text.includes("-ERR")) throw new Error(text.slice(0, 400));
    if (text.includes("PING\r\n")) await write(Buffer.from("PONG\r\n"));
    for (let at = 0; (at = text.indexOf('"seq":', at) + 1) > 0;) acked++;
    if (performance.now() < deadline) await publish(inFlight - (sent - acked));
  }
  clearTimeout(watchdog);
  return 1000 * acked / (performance.now() - start);
}
