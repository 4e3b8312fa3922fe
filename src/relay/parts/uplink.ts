import { IMPORTED_REPLIES, SubjectRule, withReplies } from "../../core/message/subject_rule.ts";
import { NATS_VERSION } from "../../protocols/nats/wire/handshake.ts";
import { randomToken } from "../../services/uplink/link/inbound.ts";
import type { LinkSettings } from "../../services/uplink/link/settings.ts";
import type { UplinkStats } from "../../services/uplink/link/stats.ts";
import type { HubLink } from "../../services/uplink/link/types.ts";
import { Uplink } from "../../services/uplink/link/uplink.ts";
import { checkUplinkFiles } from "../certificates.ts";
import type { Part, PartContext } from "./part.ts";

export type { UplinkStats };

export interface UplinkPart extends Part<UplinkStats> {
  readonly link: HubLink;
}

/** Does not wait for the hub: a relay must start, and serve its site, while the link is down. */
export async function startUplink(context: PartContext): Promise<UplinkPart> {
  await checkUplinkFiles(context.settings);
  const link = new Uplink(toLinkSettings(context), context.broker);
  link.watch({ onUp: () => context.nats.version = link.hubVersion ?? NATS_VERSION });
  return { link, stats: () => link.stats(), close: () => link.close() };
}

function toLinkSettings({ settings, broker: { limits } }: PartContext): LinkSettings {
  const { urls, allow, deny, timeout, ...rest } = settings.uplink!;
  const { token, user, password, nkeySeed, credsFile, ...same } = rest;
  return {
    ...same,
    name: settings.name ?? `skerry-${randomToken()}`,
    addresses: urls,
    login: { token, user, password, nkeySeed, credsFile },
    tls: same.tls,
    outbound: new SubjectRule(
      withReplies(allow?.out, [IMPORTED_REPLIES, "$JS.ACK.>", "$JS.FC.>"]),
      deny?.out,
    ),
    inbound: new SubjectRule(allow?.in, deny?.in),
    timeoutMs: timeout,
    local: limits,
  };
}
