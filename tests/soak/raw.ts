import { Buffer } from "node:buffer";
import { within } from "./deadline.ts";

const UPGRADE =
  "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
  "Sec-WebSocket-Key: c29ha3NvYWtzb2Frc29haw==\r\nSec-WebSocket-Version: 13\r\n\r\n";

/** A binary WebSocket frame whose mask is zero. Text here has one character for each byte. */
function frame(text) {
  const { length } = text, size = length < 126 ? [length] : [126, length >> 8, length & 255];
  return String.fromCharCode(0x82, 128 + size[0], ...size.slice(1), 0, 0, 0, 0) + text;
}

/** A socket to the site that reads only when told to. With `layers` 0, it has no TLS or framing. */
export async function openRaw(site, { websocket, layers = 2 }) {
  const { port } = new URL(websocket ? site.websocketUrl : site.url), hostname = "127.0.0.1";
  const wait = (promise, what) => within(promise, `${what} on a raw socket to ${site.name}`);
  let conn = await wait(Deno.connect({ hostname, port: Number(port) }), "a dial"), framed = false;
  const raw = {
    async send(text) {
      const bytes = Buffer.from(framed ? frame(text) : text, "latin1");
      for (let at = 0; at < bytes.length;) {
        at += await wait(conn.write(bytes.subarray(at)), "a write");
      }
    },
    async readUntil(ending) {
      const buffer = Buffer.alloc(4096);
      for (let text = ""; !text.includes(ending);) {
        const size = await wait(conn.read(buffer), JSON.stringify(ending));
        if (size === null) throw new Error(`The relay hung up after ${JSON.stringify(text)}`);
        text += buffer.toString("latin1", 0, size);
      }
    },
    [Symbol.dispose]: () => conn[Symbol.dispose](),
  };
  try {
    if (site.certificates && layers >= 1) {
      if (!websocket) await raw.readUntil("\r\n");
      const caCerts = [await Deno.readTextFile(site.certificates.caFile)];
      conn = await Deno.startTls(conn, { hostname, caCerts });
      await wait(conn.handshake(), "the TLS handshake");
    }
    if (websocket && layers >= 2) {
      await raw.send(UPGRADE);
      await raw.readUntil("\r\n\r\n");
      framed = true;
    }
    return raw;
  } catch (error) {
    raw[Symbol.dispose]();
    throw error;
  }
}
