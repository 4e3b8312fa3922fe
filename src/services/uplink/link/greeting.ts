import type { WireText } from "../../../core/message/text.ts";
import type { Socket } from "../../../io/transport/socket.ts";
import { dialServer } from "../../../protocols/nats/dialing/dial.ts";
import { wrongPort } from "./failure.ts";
import type { HubAddress } from "./hub_address.ts";
import { type HubInfo, parseHubInfo } from "./hub_info.ts";
import type { LinkCounters, LinkSettings } from "./settings.ts";

/** A connection to a hub, on which nothing has been said yet. */
export interface Greeting {
  readonly address: HubAddress;
  readonly socket: Socket;
  readonly info: HubInfo;
}

/** The hub sends nothing after its INFO until it is answered, so no later frame is lost here. */
export async function greet(
  address: HubAddress,
  { tls }: LinkSettings,
  counters: LinkCounters,
  signal: AbortSignal,
): Promise<Greeting> {
  let info!: HubInfo;
  function onInfo(argument: WireText): boolean {
    counters.receivedBytes += "INFO\n".length + argument.length;
    info = parseHubInfo(argument);
    if (!info.leafnode_urls) {
      throw wrongPort("this one is for clients or routes", address.isWebSocket);
    }
    return !!info.tls_required;
  }
  const { socket } = await dialServer(address, { tls, onInfo }, signal);
  return { address, socket, info };
}
