import { join } from "node:path";
import type { Logger } from "../../../core/logger.ts";
import { matches } from "../../../core/message/subject.ts";
import type { Uplink } from "../link/uplink.ts";
import { AsideFolder } from "./aside_folder.ts";
import type { ForwardedLog } from "./backlog.ts";
import { sourceOf } from "./entry.ts";
import { Epochs } from "./epochs.ts";
import { Forwarder, type ForwarderSettings } from "./forwarder.ts";
import { loadCheckpoint } from "./log_checkpoint.ts";
import type { ForwardStats } from "./stats.ts";

/** Forwards each log over `link`, and keeps its messages from crossing in any other way. */
export async function forwardLogs(
  forwarded: readonly (Omit<ForwarderSettings, "hubSubjects"> & { log: ForwardedLog })[],
  { link, dataDir, logger }: { link: Uplink; dataDir: string; logger: Logger },
): Promise<{ stats(): ForwardStats; close(): Promise<void> }> {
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
  for (const { log, ...settings } of forwarded) {
    const { prefix } = link.settings;
    const hubSubjects = settings.subjects.flatMap((each) => prefix?.filtersAtHub(each) ?? each);
    const checkpoint = await loadCheckpoint(log, logger);
    await log.release(checkpoint.confirmed);
    const epochs = await Epochs.begin(log, settings.name, logger, checkpoint.confirmed + 1);
    allEpochs.push(epochs);
    const aside = new AsideFolder(join(dataDir, "set-aside", log.name));
    const parts = { log, checkpoint, epochs, link, aside, logger };
    const forwarder = new Forwarder({ ...settings, hubSubjects }, parts);
    forwarders.set(log.name, forwarder);
    starting.defer(() => forwarder.close());
  }
  const running = starting.move();
  return {
    stats: () => Object.fromEntries([...forwarders].map(([name, each]) => [name, each.stats()])),
    close: () => running.disposeAsync(),
  };
}
