import { toWire } from "../../core/message/text.ts";
import { forwardLogs } from "../../services/uplink/forward/forwarding.ts";
import type { ForwardStats } from "../../services/uplink/forward/stats.ts";
import type { Uplink } from "../../services/uplink/link/uplink.ts";
import type { LogsPart } from "./logs.ts";
import type { Part, PartContext } from "./part.ts";

/** Joins each log that has `forward` to the link. */
export async function startForward(
  { settings, logger }: PartContext,
  { logs }: LogsPart,
  link: Uplink,
): Promise<Part<ForwardStats>> {
  const forwarded = Object.entries(settings.logs ?? {}).flatMap(([name, { forward, subjects }]) =>
    forward
      ? [{ ...forward, name: settings.name!, log: logs.get(name)!, subjects: subjects.map(toWire) }]
      : []
  );
  return await forwardLogs(forwarded, { link, dataDir: settings.dataDir!, logger });
}
