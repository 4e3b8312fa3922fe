import { join } from "node:path";
import { matches } from "../../core/message/subject.ts";
import { toWire } from "../../core/message/text.ts";
import { AsideFolder } from "../../services/uplink/forward/aside_folder.ts";
import { sourceOf } from "../../services/uplink/forward/entry.ts";
import { Epochs } from "../../services/uplink/forward/epochs.ts";
import { Forwarder } from "../../services/uplink/forward/forwarder.ts";
import { loadCheckpoint } from "../../services/uplink/forward/log_checkpoint.ts";
import type { ForwardStats } from "../../services/uplink/forward/stats.ts";
import type { LogsPart } from "./logs.ts";
import type { Part, PartContext } from "./part.ts";
import type { UplinkPart } from "./uplink.ts";

export type { ForwardStats };

/** Joins each log that has `forward` to the link. */
export async function startForward(
  { settings, logger }: PartContext,
  { logs }: LogsPart,
  { link }: UplinkPart,
): Promise<Part<ForwardStats>> {
  const forwarded = Object.entries(settings.logs ?? {}).flatMap(([name, { forward, subjects }]) =>
    forward ? [{ ...forward, log: logs.get(name)!, subjects: subjects.map(toWire) }] : []
  );

  await using starting = new AsyncDisposableStack();
  // A live copy would be stored by the hub's stream as well.
  const filters = forwarded.flatMap(({ subjects }) => subjects);
  starting.defer(link.withhold(filters));
  // `skerry unpack` publishes this site's own messages at the hub, and they have been seen here.
  const allEpochs: Epochs[] = [];
  starting.defer(link.dropInbound((message) => {
    const { epoch, offset = 0 } = sourceOf(message.headers()) ?? {};
    if (!allEpochs.some((epochs) => epochs.at(offset).epoch === epoch)) return false;
    // On an inbox, it is a copy that a client asked the stream for.
    const subject = message.subject();
    return !subject.startsWith("_INBOX.") && filters.some((filter) => matches(filter, subject));
  }));

  const forwarders = new Map<string, Forwarder>();
  for (const { log, ...options } of forwarded) {
    const checkpoint = await loadCheckpoint(log, logger);
    const epochs = await Epochs.begin(log, settings.name!, logger);
    allEpochs.push(epochs);
    const aside = new AsideFolder(join(settings.dataDir!, "set-aside", log.name));
    const parts = { log, checkpoint, epochs, link, aside, logger };
    const forwarder = new Forwarder({ ...options, name: settings.name! }, parts);
    forwarders.set(log.name, forwarder);
    starting.defer(() => forwarder.close());
  }
  const running = starting.move();
  return {
    stats: () => Object.fromEntries([...forwarders].map(([name, each]) => [name, each.stats()])),
    close: () => running.disposeAsync(),
  };
}
