// The start of a connection: TCP, the hub's INFO, and TLS before or after it.
import { Block } from "../../protocol/block.ts";
import { describe } from "../../protocol/errors.ts";
import { readWire, type WireText } from "../../protocol/text.ts";
import { closeQuietly, type Socket } from "../../transport/socket.ts";
import { dialTcp } from "../../transport/tcp.ts";
import { readCaCertificates } from "./credentials.ts";
import { LinkFailure, misconfigured, stalledTls, wrongPort } from "./failure.ts";
import type { HubAddress } from "./hub_address.ts";
import { type HubInfo, MAX_HUB_LINE_BYTES, parseHubInfo } from "./hub_info.ts";
import type { LinkCounters, LinkSettings } from "./settings.ts";

const LF = 10, READ_BYTES = 1024;

/** A connection to a leaf port, on which nothing has been said yet. */
export interface Greeting {
  readonly address: HubAddress;
  readonly socket: Socket;
  readonly info: HubInfo;
}

/** Leaves no socket open if it fails, or if `signal` aborts before it is done. */
export async function greet(
  address: HubAddress,
  { tls }: LinkSettings,
  counters: LinkCounters,
  signal: AbortSignal,
): Promise<Greeting> {
  const caCerts = tls?.caFile ? [await readCaCertificates(tls.caFile)] : undefined;
  const tcp = await dialTcp(address.hostname, address.port, signal);
  let socket: Socket = tcp;
  const hangUp = (): void => closeQuietly(socket);
  const secure = async (): Promise<void> => {
    // Closing cannot end a stalled handshake. This lets the system end one whose peer is gone.
    tcp.setKeepAlive(true);
    const secured = socket = await Deno.startTls(tcp, { hostname: address.serverName, caCerts });
    signal.throwIfAborted();
    await secured.handshake().catch((error) =>
      Promise.reject(signal.aborted ? stalledTls() : tlsFailure(error))
    );
  };
  signal.addEventListener("abort", hangUp);
  try {
    signal.throwIfAborted();
    if (tls?.first) await secure();
    const info = parseHubInfo(await readInfo(socket, counters));
    if (!info.leafnode_urls) throw wrongPort("this one is for clients or routes");
    if (info.tls_verify) {
      throw misconfigured(
        "The hub wants a client certificate, which a relay cannot give. Turn off verify in the " +
          "hub's leafnodes block, and log in with an nkey or a password",
      );
    }
    if (socket === tcp) {
      if (info.tls_required || ((tls || address.tls) && info.tls_available)) await secure();
      else if (tls || address.tls) {
        throw misconfigured("The hub offers no TLS. Add tls to the hub's leafnodes block");
      }
    }
    signal.throwIfAborted();
    return { address, socket, info };
  } catch (error) {
    hangUp();
    throw error;
  } finally {
    signal.removeEventListener("abort", hangUp);
  }
}

/** The hub sends nothing after its INFO until it is answered, so no later frame is read here. */
async function readInfo(socket: Socket, counters: LinkCounters): Promise<WireText> {
  const line = new Block(READ_BYTES);
  while (line.length < MAX_HUB_LINE_BYTES) {
    line.grow(READ_BYTES);
    const start = line.length, count = await socket.read(line.bytes.subarray(start));
    if (count === null) throw new LinkFailure("The connection closed before the hub's greeting");
    counters.receivedBytes += count;
    line.length += count;
    if (!"INFO ".startsWith(readWire(line.bytes, 0, Math.min(line.length, 5)))) break;
    const end = line.view().indexOf(LF, start);
    if (end >= 0) return readWire(line.bytes, 5, end);
  }
  throw wrongPort("what answers here is no NATS server");
}

function tlsFailure(error: unknown): unknown {
  if (!(error instanceof Deno.errors.InvalidData)) return error;
  return misconfigured(
    `TLS failed (${describe(error)}). Check uplink.tls, and that the hub's certificate names ` +
      "the host in the URL",
  );
}
