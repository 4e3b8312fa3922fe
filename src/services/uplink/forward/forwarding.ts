import { join } from "node:path";
import type { Logger } from "../../../core/logger.ts";
import { matches } from "../../../core/message/subject.ts";
import type { Uplink } from "../link/uplink.ts";
import { AsideFolder } from "./aside_folder.ts";
import { Backlog, type ForwardedLog } from "./backlog.ts";
import { ChangeFilter } from "./changes/change_filter.ts";
import type { ChangeSettings } from "./changes/rule.ts";
import { sourceOf } from "./entry.ts";
import { Epochs } from "./epochs.ts";
import { Forwarder, type ForwarderSettings } from "./forwarder.ts";
import { loadCheckpoint } from "./log_checkpoint.ts";
import type { ForwardStats } from "./stats.ts";

interface Forwarded extends Omit<ForwarderSettings, "hubSubjects"> {
  readonly log: ForwardedLog;
  readonly changesOnly?: ChangeSettings;
}

/** Forwards each log over `link`, and keeps its messages from crossing in any other way. */
export async function forwardLogs(
  forwarded: readonly Forwarded[],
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
  for (const { log, changesOnly, ...settings } of forwarded) {
    const { prefix } = link.settings;
    const hubSubjects = settings.subjects.flatMap((each) => prefix?.filtersAtHub(each) ?? each);
    const checkpoint = await loadCheckpoint(log, logger);
    const backlog = new Backlog(log, link, checkpoint.confirmed);
    const reading = { log, backlog, checkpoint, logger };
    const changes = await ChangeFilter.open(changesOnly, hubSubjects, reading);
    await (changes?.release() ?? log.release(checkpoint.confirmed));
    const epochs = await Epochs.begin(log, settings.name, logger, checkpoint.confirmed + 1);
    allEpochs.push(epochs);
    const aside = new AsideFolder(join(dataDir, "set-aside", log.name));
    const parts = { ...reading, changes, epochs, link, aside };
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
