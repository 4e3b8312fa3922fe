import { IMPORTED_REPLIES, SubjectRule, withReplies } from "../../core/message/subject_rule.ts";
import { toWire } from "../../core/message/text.ts";
import { Directory } from "../../io/storage/directory.ts";
import { realDisk } from "../../io/storage/disk.ts";
import { NATS_VERSION } from "../../protocols/nats/wire/handshake.ts";
import { randomToken } from "../../services/uplink/link/inbound.ts";
import { OutageFile } from "../../services/uplink/link/outage_file.ts";
import { Prefix } from "../../services/uplink/link/prefix.ts";
import type { LinkSettings } from "../../services/uplink/link/settings.ts";
import { Uplink } from "../../services/uplink/link/uplink.ts";
import { checkUplinkFiles } from "../certificates.ts";
import type { Settings } from "../options/schema.ts";
import type { PartContext } from "./part.ts";

/** With a JetStream on each side, these mean the one on their own side. */
const OWN_JETSTREAM = ["$JS.API.>", "$KV.>"];

/** Does not wait for the hub: a relay must start, and serve its site, while the link is down. */
export async function startUplink(context: PartContext): Promise<Uplink> {
  await checkUplinkFiles(context.settings);
  const outageFile = await openOutageFile(context);
  const link = new Uplink(toLinkSettings(context.settings), context.broker, outageFile);
  if (context.settings.jetstream) link.withhold(OWN_JETSTREAM.map(toWire));
  link.watch({ onUp: () => context.nats.version = link.hubVersion ?? NATS_VERSION });
  return link;
}

async function openOutageFile(
  { settings: { dataDir: path }, logger, disk = realDisk }: PartContext,
): Promise<OutageFile | undefined> {
  // A program that stores nothing else may lack these, and must not be asked for them.
  const isGranted = (name: "read" | "write"): boolean =>
    Deno.permissions.querySync({ name, path }).state === "granted";
  if (path === undefined || !isGranted("read") || !isGranted("write")) return undefined;
  return await OutageFile.open(new Directory(disk, path), logger);
}

function toLinkSettings({ name, uplink, jetstream }: Settings): LinkSettings {
  const { urls, allow, deny, timeout, prefix, shared = [], ...same } = uplink!;
  const leaving = withReplies(allow?.out, [IMPORTED_REPLIES, "$JS.ACK.>", "$JS.FC.>"]);
  return {
    ...same,
    name: name ?? `skerry-${randomToken()}`,
    addresses: urls,
    outbound: new SubjectRule(leaving, deny?.out),
    inbound: new SubjectRule(allow?.in, [...deny?.in ?? [], ...jetstream ? OWN_JETSTREAM : []]),
    prefix: prefix === undefined ? undefined : new Prefix(prefix, shared, randomToken()),
    timeoutMs: timeout,
  };
}
