import { toWire } from "../../core/message/text.ts";
import {
  ASIDE_DROP_PREFIX,
  ASIDE_LIST,
  ASIDE_RETRY_PREFIX,
} from "../../protocols/nats/wire/admin.ts";
import { forwardLogs } from "../../services/uplink/forward/forwarding.ts";
import type { ForwardStats } from "../../services/uplink/forward/stats.ts";
import type { Uplink } from "../../services/uplink/link/uplink.ts";
import type { LogsPart } from "./logs.ts";
import type { Part, PartContext } from "./part.ts";

/** Joins each log that has `forward` to the link. */
export async function startForward(
  { settings, logger }: PartContext,
  { logs, service: { admin, creditors } }: LogsPart,
  link: Uplink,
): Promise<Part<ForwardStats>> {
  const forwarded = Object.entries(settings.logs ?? {}).flatMap(([name, { forward, subjects }]) =>
    forward
      ? [{ ...forward, name: settings.name!, log: logs.get(name)!, subjects: subjects.map(toWire) }]
      : []
  );
  const forwarding = await forwardLogs(forwarded, { link, dataDir: settings.dataDir!, logger });
  const { desk, waivers } = forwarding;
  for (const [name, waiver] of waivers) creditors.set(name, waiver);
  admin.handle(ASIDE_LIST, ({ body }) => desk.list(body));
  admin.handle(ASIDE_RETRY_PREFIX, ({ name, body, by }) => desk.retry(name, body, by));
  admin.handle(ASIDE_DROP_PREFIX, ({ name, body, by }) => desk.drop(name, body, by));
  return forwarding;
}
