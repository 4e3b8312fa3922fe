import * as v from "valibot";
import { ProtocolError } from "../../../core/message/errors.ts";
import { IMPORTED_REPLIES, SubjectRule } from "../../../core/message/subject_rule.ts";
import type { WireText } from "../../../core/message/text.ts";
import { parseJsonArgument } from "../../../protocols/nats/wire/handshake.ts";

const names = v.nullish(v.array(v.string()));
const permission = v.nullish(v.object({ allow: names, deny: names }));

const infoSchema = v.object({
  server_name: v.nullish(v.string()),
  // It is passed on to clients, which fail on what is no semantic version.
  version: v.fallback(
    v.optional(v.pipe(v.string(), v.regex(/^\d+\.\d+\.\d+[\w.+-]{0,32}$/))),
    undefined,
  ),
  max_payload: v.nullish(v.number()),
  nonce: v.nullish(v.string()),
  tls_required: v.nullish(v.boolean()),
  leafnode_urls: names,
  ws_connect_urls: names,
  /** Marks the INFO that answers CONNECT, the only one with permissions. */
  connect_info: v.nullish(v.boolean()),
  /** What the relay may publish, and what it may subscribe to. */
  export: permission,
  import: permission,
});

export type HubInfo = v.InferOutput<typeof infoSchema>;

export function parseHubInfo(argument: WireText): HubInfo {
  const result = v.safeParse(infoSchema, parseJsonArgument("INFO", argument));
  if (result.success) return result.output;
  throw new ProtocolError(`${v.getDotPath(result.issues[0])} in INFO has the wrong type`);
}

/** What a hub takes from a leaf whatever its `allow` list says. */
export const ALWAYS_TAKEN = [IMPORTED_REPLIES, "$JS.ACK.>"];

export function toRule(granted: HubInfo["export"], also: readonly string[] = []): SubjectRule {
  return new SubjectRule(granted?.allow?.concat(also), granted?.deny ?? undefined);
}
