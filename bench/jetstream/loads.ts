// JetStream's requests over a bare socket, so that both servers meet the same light client.
import { Buffer } from "node:buffer";
import { HOSTNAME } from "../support/servers.ts";

const IN_FLIGHT = 512, MAX_SECONDS = 900;

type Bounds = Partial<Record<"count" | "seconds" | "inFlight", number>>;

/** Sends `count` requests, or as many as `seconds` allow, and gives how many were answered. */
export async function pipeline(
  port: number,
  frameOf: (index: number) => string,
  { count = Infinity, seconds = MAX_SECONDS, inFlight = IN_FLIGHT }: Bounds,
): Promise<number> {
  using conn = await Deno.connect({ hostname: HOSTNAME, port });
  conn.setNoDelay(true);
  const write = async (text: string): Promise<void> => {
    const bytes = Buffer.from(text, "latin1");
    for (let at = 0; at < bytes.length;) at += await conn.write(bytes.subarray(at));
  };
  await write(
    'CONNECT {"verbose":false,"headers":true,"no_responders":true}\r\nSUB _INBOX.r 1\r\n',
  );
  const input = Buffer.alloc(1 << 20), deadline = performance.now() + 1000 * seconds;
  const watchdog = setTimeout(() => conn.close(), 1000 * seconds + 60_000);
  let sent = 0, answered = 0, rest = "";
  while (true) {
    let frames = "";
    const end = performance.now() < deadline ? Math.min(count, answered + inFlight) : sent;
    while (sent < end) frames += frameOf(sent++);
    await write(frames);
    if (answered === sent) break;
    const all = rest + input.toString("latin1", 0, await conn.read(input) ?? 0);
    const text = all.slice(0, all.lastIndexOf("\n") + 1),
      fault = /"error".*|NATS\/1.0 \d.*|-ERR.*/.exec(text);
    if (fault || all === rest) throw new Error(fault?.[0] ?? "The server hung up");
    rest = all.slice(text.length);
    if (text.includes("PING\r\n")) await write("PONG\r\n");
    for (let at = 0; (at = text.indexOf("MSG _INBOX.r ", at) + 1) > 0;) answered++;
  }
  clearTimeout(watchdog);
  return answered;
}

export function request(subject: string, body: string | object = ""): string {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return `PUB ${subject} _INBOX.r ${text.length}\r\n${text}\r\n`;
}

export async function call(port: number, operation: string, body?: object): Promise<void> {
  await pipeline(port, () => request(`$JS.API.${operation}`, body), { count: 1 });
}
