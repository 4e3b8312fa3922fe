import type { JetStreamService } from "../../services/jetstream/service.ts";
import type { Uplink } from "../../services/uplink/link/uplink.ts";
import { Mirrors } from "../../services/uplink/mirror/mirrors.ts";
import type { LogsPart } from "./logs.ts";
import type { PartContext } from "./part.ts";

/** Joins the relay's JetStream to the hub's. Clients can add mirrors, even if the options have none. */
export function startMirrors(
  { settings, logger }: PartContext,
  { service: { tap } }: LogsPart,
  { site, catalog }: JetStreamService,
  link: Uplink,
): Promise<Mirrors> {
  if (settings.jetstream!.inMemory && settings.mirrors?.some(({ publish }) => publish)) {
    logger.warn("With jetstream.inMemory, commands sent while the relay is off are not published");
  }
  return Mirrors.start(settings.mirrors ?? [], { site, catalog, link, logTap: tap });
}
